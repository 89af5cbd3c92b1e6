"""What Unity and its ML-Agents package write to a Player log or to the Editor's log."""

from mlagents_mcp.checks.causes.cause import Cause
from mlagents_mcp.checks.causes.fixes import (
    ASCII_FIX,
    MEMORY_FIX,
    MONO_FIX,
    NAN_FIX,
    NO_GRAPHICS_FIX,
    PAIR_FIX,
    SAME_SENSORS_FIX,
    WHOLE_BUILD_FIX,
)

_GRPC_FAILED = r"(?:Error loading native library|DllNotFoundException|Failed to (?:open|load) plugin)"

# The game goes on after these. Each pattern starts where the message starts, which keeps long logs quick to search.
WHILE_PLAYING = [
    Cause(
        "shape_mismatch",
        r"(?:Fewer|More) observations \(\d+\) made than vector observation size",
        "The agent's script adds another number of observations than its Behavior Parameters declare.",
        "Set Vector Observation > Space Size to the number of values that CollectObservations adds.",
    ),
    Cause(
        "agent_misconfigured",
        r"Invalid Action Masking ?: All the actions of branch (\d+)",
        "The agent masked every action of branch {0}.",
        "In WriteDiscreteActionMask, leave at least one action of each branch enabled. Add an action that passes, or "
        "end the episode when no move is left.",
    ),
    Cause(
        "agent_misconfigured",
        r"Invalid Action Masking ?: Action Mask is too large",
        "The agent masks an action or a branch that it does not have.",
        "Keep the indices given to SetActionEnabled below the branch sizes in Behavior Parameters, or raise those.",
    ),
    Cause(
        "agent_misconfigured",
        r"Number of Sensors must match|Sensor (?:shapes|sizes|dimensions) must match",
        "Agents that share a Behavior Name have different sensors.",
        SAME_SENSORS_FIX,
    ),
    Cause(
        "agent_misconfigured",
        r"(Sensor|Actuator) names must be unique",
        "Two {0} components of one agent have the same name, so their order is not fixed.",
        "Give each its own {0} Name in the Inspector, and rebuild.",
    ),
    Cause(
        "agent_misconfigured",
        r"The BufferSensor was expecting an observation of size (\d+) but received (\d+)",
        "The script appends {1} values to a Buffer Sensor whose Observable Size is {0}.",
        "Make the two equal, and rebuild.",
    ),
    Cause(
        "agent_misconfigured",
        r"(\S+) called recursively",
        "{0} was called again from inside itself.",
        "Take EndEpisode() and EnvironmentStep() out of OnEpisodeBegin and CollectObservations, and out of what they "
        "call.",
    ),
    Cause(
        "agent_misconfigured",
        r"Can't use Behavior Type \w+ without a model",
        "An agent's Behavior Type is Inference Only, and it has no model.",
        "Set Behavior Type to Default to train it, or assign a model. Then rebuild.",
    ),
    Cause(
        "agent_misconfigured",
        r"Agent is already registered with a (?:group|MultiAgentGroup)",
        "An agent was registered with two groups.",
        "Call UnregisterAgent on its old group before RegisterAgent on the new one.",
    ),
    Cause(
        "agent_misconfigured",
        r"Call to SendInfoToBrain when Agent hasn't been initialized",
        "An agent was never initialized, because its script overrides OnEnable.",
        "Call base.OnEnable() there, or move that code to Initialize().",
    ),
    Cause(
        "nan_values",
        r"(NaN|Infinity|Infinite) (\w+) passed to (\w+)",
        "The agent's script passed {0} to {2}.",
        NAN_FIX,
    ),
    Cause(
        "blind_cameras",
        r"GraphicsDeviceType is Null",
        "A camera sensor runs without graphics, so its observations are blank.",
        "Turn no_graphics off and do not use a server build. With no display, run the trainer under xvfb-run.",
    ),
    Cause(
        "version_mismatch",
        r"Attached trainer doesn't support Multi Agent Groups",
        "The trainer is too old for agent groups, so group rewards are ignored.",
        PAIR_FIX,
    ),
]

# The game cannot reach the trainer after these.
NO_CONNECTION = [
    Cause(
        "never_connected",
        r"IL2CPP does not support marshaling|MonoPInvokeCallback.*Grpc|initialize communication.*MonoPInvokeCallback",
        "The build uses IL2CPP, under which the gRPC library that ML-Agents talks through does not work.",
        MONO_FIX,
    ),
    Cause(
        "never_connected",
        rf"{_GRPC_FAILED}(?!.*Not found in any)[^\"]*\"[^\"]*[^\x00-\x7f][^\"]*grpc_csharp_ext[^\"]*\.dll",
        "The game cannot load its gRPC plugin, because the path to it has characters outside ASCII.",
        ASCII_FIX,
    ),
    Cause(
        "never_connected",
        r"Error loading native library.*Not found in any.*grpc_csharp_ext",
        "The gRPC plugin that ML-Agents talks through is missing from the places where the game looks for it.",
        "Copy the grpc_csharp_ext library from the build's or the package's Plugins folder to one of the paths in "
        "the evidence, or update the ML-Agents package and rebuild.",
    ),
    Cause(
        "never_connected",
        rf"{_GRPC_FAILED}.*grpc_csharp_ext[\w.]*\.(?:bundle|dylib)",
        "The game cannot load the gRPC plugin that ML-Agents talks through, as it does not fit this Mac.",
        "Rebuild with a current ML-Agents package, whose plugin matches the build's architecture. On Apple silicon, "
        "a build for Intel 64-bit also works.",
    ),
    Cause(
        "never_connected",
        r"DllNotFoundException: (?:Unable to load DLL ')?libdl",
        "The game's gRPC plugin needs libdl.so, which this system does not have under that name.",
        "Install the C library's development files, or link libdl.so to libdl.so.2 in the system's library folder.",
    ),
    Cause(
        "never_connected",
        rf"{_GRPC_FAILED}.*grpc_csharp_ext",
        "The game cannot load the gRPC plugin that ML-Agents talks through.",
        "Check that the grpc_csharp_ext library in the evidence exists and fits the build's architecture. "
        "Rebuilding for 64 bits with a current ML-Agents package puts it there.",
    ),
    Cause(
        "version_mismatch",
        r"Communication protocol between python .* incompatible|Incompatible trainer version",
        "The game's ML-Agents package and the trainer do not pair.",
        PAIR_FIX,
    ),
    Cause(
        "build_unrunnable",
        r"There should be '.*_Data'|no data folder|Data folder not found|Unable to load mono library"
        r"|Failed to load (?:mono|il2cpp)|Failed to load PlayerSettings|No GlobalGameManagers file",
        "The build is incomplete: the player cannot find its data or its runtime.",
        WHOLE_BUILD_FIX,
    ),
    Cause(
        "build_unrunnable",
        r"error while loading shared libraries: ([^:]+)|version .(GLIBC\w*_[\d.]+). not found",
        "The build needs {0}{1}, which this machine does not have.",
        "Copy the whole build folder, with UnityPlayer.so, and install any system library that is missing.",
    ),
]

# These stop a player only if it was asked to draw.
NO_DISPLAY = [
    Cause(
        "never_connected",
        r"Unable to find a supported OpenGL|No supported renderers|No available video device|Desktop is 0 x 0"
        r"|(?:open|connect to) (?:X11 )?display|Failed to (?:initialize|create valid) graphics"
        r"|InitializeEngineGraphics failed",
        "The player could not open a display or a graphics device.",
        NO_GRAPHICS_FIX,
    ),
]

# The player ends after these.
FATAL = [
    Cause(
        "agent_misconfigured",
        r"GRPC Exception.*(?:ResourceExhausted|larger than max)",
        "The observations of one step, from all agents of a player, exceed gRPC's limit of 4 MB, so the player quit.",
        "Put fewer agents in the scene and raise num_envs instead, or use smaller observations or PNG compression.",
    ),
    Cause(
        "out_of_memory",
        r"Could not allocate memory|System out of memory|^OutOfMemoryException",
        "The machine ran out of memory (RAM), which ended the player.",
        MEMORY_FIX,
    ),
]
