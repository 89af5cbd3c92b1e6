"""What the Unity Editor writes to its log when a build in batch mode fails."""

from mlagents_mcp.checks.causes.cause import Cause

NO_LICENCE = Cause(
    "unity_licence",
    r"No valid Unity Editor license found|Unity has not been activated with a valid License",
    "Unity has no licence on this machine.",
    "Sign in to the Unity Hub, and add one under Settings > Licenses. Then run build_game.",
)

# Each is looked for in the whole log, in this order.
NOT_STARTED = (
    NO_LICENCE,
    Cause(
        "build_failed",
        r"another Unity instance is running",
        "An Editor has our copy of the project open.",
        "Close that Editor. Work only in your own project, since the copy is overwritten.",
    ),
    Cause(
        "unity_missing",
        r"build target was unsupported|scripting backend \(\w+\) is not installed",
        "This Unity lacks the module that builds for the target system.",
        "In the Unity Hub, open Installs > Add modules, and add its Build Support (Mono). Then run build_game.",
    ),
    Cause(
        "build_failed",
        r"No space left on device|not enough space on the disk",
        "The disk is full.",
        "Free some space. prune_runs shows what can go.",
    ),
    Cause(
        "build_failed",
        r"An error occurred while resolving packages",
        "Unity could not fetch the project's packages.",
        "Check the network, and see that Window > Package Manager shows no error in your Editor.",
    ),
)

# {0} is the file and {1} the line.
_PLACE = r"^(.+?\.cs)\((\d+),\d+\): error CS\d+: "
COMPILE_ERRORS = (
    Cause(
        "compile_error",
        _PLACE + r".*(?:UnityEditor|'(?:Editor\w*|MenuItem\w*|CustomEditor\w*|Handles|AssetDatabase)')",
        "{0}, line {1}, uses the UnityEditor namespace, which a build does not have.",
        "Move the script into a folder named Editor, or put that code between #if UNITY_EDITOR and #endif.",
    ),
    Cause(
        "compile_error",
        _PLACE + "(.*)",
        "{0}, line {1}, does not compile: {2}.",
        "Mend it and save it. If your Editor shows no error, the line uses something that only the Editor has.",
    ),
)
