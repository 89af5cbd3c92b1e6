"""Exceptions that come from what the game sends: sensors, actions, masks, rewards and demonstrations."""

from mlagents_mcp.checks.causes.cause import Cause
from mlagents_mcp.checks.causes.fixes import EMPTY_SENSOR_FIX, NAN_FIX, PAIR_FIX, SAME_SENSORS_FIX

_IMITATION = r"[/\\]bc[/\\]module|gail_reward_provider"
_SIZES_DIFFER = r"shapes cannot be multiplied|size mismatch, m1|size of tensor a|Sizes of tensors must match"
_NO_OBSERVATIONS = Cause(
    "agent_misconfigured",
    r"unable to process any of the provided inputs",
    "The agent has no observations, so there is nothing to learn from.",
    "Set Behavior Parameters > Vector Observation > Space Size to the number of values that CollectObservations "
    "adds, or attach a sensor component. Then rebuild.",
)
_NO_LIST = r"non-empty (?:list of Tensors|TensorList)|no tensor arguments to this function"

_DEMONSTRATIONS = [
    Cause(
        "demo_invalid",
        r"Class values must be|index -?\d+ is out of bounds",
        "The demonstration holds a discrete action that is outside its branch's size.",
        "Make Heuristic() write only values from 0 to the branch size minus 1, or raise the branch size. "
        "Then record the demonstration again.",
        frames=_IMITATION,
    ),
    Cause(
        "demo_invalid",
        r"actions .* in demonstration do not match",
        "The demonstration was recorded with other actions than the agent has now.",
        "Record it again, or put the continuous actions and discrete branches back as they were.",
    ),
    Cause(
        "demo_invalid",
        r"demonstrations do not have the same number|for observation \S+ in demonstration",
        "The demonstration was recorded with other observations than the agent has now.",
        "Record it again, or put the sensors, their names, Space Size and stacking back as they were.",
    ),
    Cause(
        "demo_invalid",
        r"No BrainParameters found|Demonstration data from an unsupported",
        "The demonstration file is empty, or is in a format that this trainer does not read.",
        "Record it again, play at least one episode, and end by leaving Play mode so that the file is closed.",
    ),
    Cause(
        "demo_invalid",
        r"demonstration file or directory|not a '\.demo' file|no '\.demo' files",
        "There is no demonstration at demo_path.",
        "Set demo_path to a .demo file, or a folder of them, relative to the project root.",
    ),
    Cause(
        "demo_invalid",
        r"[Dd]emonstration|\.demo\b",
        "A demonstration file is missing or does not fit the agent.",
        "Check demo_path, relative to the project root. Record again if observations or actions have changed.",
    ),
    Cause(
        "demo_invalid",
        r"^(?:[\w.]*(?:Decode|Index|Value)Error|.*UnityObservationException)",
        "The demonstration file cannot be read: it is cut short, or its steps differ in shape.",
        "Record it again with one agent, and end by leaving Play mode so that the file is closed.",
        frames=r"demo_loader",
    ),
    Cause(
        "demo_invalid",
        rf"BufferException|ZeroDivisionError|low >= high|high <= 0|{_NO_LIST}|{_SIZES_DIFFER}",
        "The demonstration does not fill a batch: it has too few steps, or steps of another shape.",
        "Record a longer one with the agent as it is now, or lower batch_size and sequence_length.",
        frames=_IMITATION,
    ),
]

CAUSES = [
    Cause(
        "nan_values",
        r"The (\w+) provided had (NaN|Infinite)",
        "The game sent {1} values in its {0}.",
        NAN_FIX,
    ),
    Cause(
        "nan_values",
        r"NaN action|contains either .inf., .nan.|found invalid values|: Inf found",
        "The network's own numbers became NaN or infinite, as they do after very large observations or rewards.",
        "Keep observations and rewards near -1 to 1,{normalize} and lower learning_rate. "
        "Then start again from a checkpoint from before it (init_from).",
    ),
    *_DEMONSTRATIONS,
    _NO_OBSERVATIONS,
    Cause(
        "agent_misconfigured",
        _NO_LIST,
        "The behavior has no actions: it reached the trainer with 0 continuous actions and 0 discrete branches.",
        "Set Continuous Actions or Discrete Branches in Behavior Parameters, and rebuild. If a script makes the "
        "agent, set them before the Agent component is added or enabled.",
        frames=r"action_model|distributions|action_log_probs|agent_action|action_flattener",
    ),
    _NO_OBSERVATIONS._replace(pattern=_NO_LIST, frames=r"networks\.py"),
    Cause(
        "agent_misconfigured",
        r"cannot sample n_sample|to have non-zero size|tensor (?:with no|of 0) elements|dimension \d+ with size 0"
        r"|invalid multinomial distribution",
        "A discrete branch has no action to choose from.",
        "Give every branch in Behavior Parameters a size of at least 1, or lower Discrete Branches. Then rebuild.",
        frames=r"distributions|action_model",
    ),
    Cause(
        "agent_misconfigured",
        r"resolution \((\S+)\) is too small.*min dimension is (\d+)",
        "A camera or grid observation of {0} is too small for the encoder, which needs {1} on each side.",
        "Raise the sensor's width and height to at least {1}, or set vis_encode_type to match3 (5 on each side) or "
        "fully_connected (any size).",
    ),
    Cause(
        "agent_misconfigured",
        r"didn't match the ObservationSpec|: Observation did not have the expected shape",
        "Agents that share a Behavior Name send observations of different sizes.",
        SAME_SENSORS_FIX,
    ),
    Cause(
        "agent_misconfigured",
        r"Compressed Channel Mapping|Compressed observation and its mapping"
        # Two sides that stand in the same places rule out the other cause, which is the order of the channels.
        r"|decompressed had \((\d+), (\d+), (\d+)\) but expected \[(?:\d+, \2, \3|\1, \2, \d+)\]",
        "A sensor's compressed image has other channels than the sensor declares.",
        "Correct the channels in the sensor's ObservationSpec and its CompressionSpec, and keep PNG. Then rebuild.",
    ),
    Cause(
        "version_mismatch",
        r"Decompressed observation did not",
        "The game's ML-Agents package and the trainer do not pair: they lay out images differently.",
        PAIR_FIX,
    ),
    Cause(
        "agent_misconfigured",
        r"UnityActionException: The behavior",
        "The actions that the trainer sent do not fit the agents that asked for them.",
        "Give all agents with one Behavior Name the same actions, and do not change them while the game runs.",
    ),
    Cause(
        "agent_misconfigured",
        rf"^(?:Index|Value)Error|{_SIZES_DIFFER}",
        "An action mask does not fit the behavior's discrete branches.",
        "Give all agents with one Behavior Name the same branch sizes, or give the odd one its own Behavior Name.",
        frames=r"action_mask|_mask_branch|_split_masks",
    ),
    Cause(
        "agent_misconfigured",
        r"^(?:Index|Value)Error",
        "Agents that share a Behavior Name differ in the number or the size of their sensors.",
        SAME_SENSORS_FIX,
        frames=r"rpc_utils\.py",
    ),
    Cause(
        "agent_misconfigured",
        _SIZES_DIFFER,
        "An observation has another size than the network was built for.",
        SAME_SENSORS_FIX,
        frames=r"encoders\.py|networks\.py",
    ),
    Cause(
        "agent_misconfigured",
        r"Unsupported Sensor with specs",
        "A sensor has a shape that the trainer has no encoder for.",
        "Make its ObservationSpec with Vector, Visual or VariableLength, and rebuild.",
    ),
    Cause(
        "agent_misconfigured",
        r"goals uses variable length|process any of the goals",
        "A sensor that is marked as a goal signal cannot be used as one.",
        "Send the goal through a Vector Sensor with a size above 0, or set goal_conditioning_type: none.",
    ),
    Cause(
        "agent_misconfigured",
        r"export an attention mechanism",
        "A sensor of variable length has no largest size, so the model cannot be exported.",
        "Set Max Num Observables on the Buffer Sensor, and rebuild.",
    ),
    Cause(
        "agent_misconfigured",
        r"received by the side channel|two side channels with the same|received a message from Unity",
        "A side channel in the game sends what the trainer cannot read.",
        "Give each of your side channels an id of its own, check what it writes, and rebuild.",
    ),
    Cause(
        "version_mismatch",
        r"communication API version is not compatible|API number is not compatible|reading a message in a SideChannel",
        "The game's ML-Agents package and the trainer do not pair.",
        PAIR_FIX,
    ),
]

# Whatever was raised, the frame says which part of the agent the trainer could not work with.
WIDE = [
    Cause(
        "agent_misconfigured",
        r"^(?!Keyboard)",
        "The trainer could not build its network for one of the agent's sensors, which probably has a size of zero.",
        EMPTY_SENSOR_FIX,
        frames=r"in (?:get_encoder_for_obs|create_input_processors)\b",
    ),
    Cause(
        "agent_misconfigured",
        r"^(?!Keyboard)",
        "The trainer could not build its network for the agent's actions.",
        "In Behavior Parameters, give it at least one action, and each branch a size of 1 or more. Then rebuild.",
        frames=r"action_model\.py\S* line \d+, in __init__",
    ),
]
