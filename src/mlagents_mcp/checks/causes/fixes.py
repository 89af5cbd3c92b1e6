"""Advice that several causes share."""

REINSTALL = "Or run check_setup(install_trainer=true) for a set that works, and unset your own trainer setting."
NEVER_CONNECTED_FIX = (
    "Check that the build's first scene holds an active agent whose Behavior Type is Default, and that it needs no "
    "click to start. If it loads slowly, raise env_settings.timeout_wait. get_training_logs(source='player') shows "
    "what the player did."
)
NO_DECISIONS_FIX = (
    "Add a Decision Requester component to the agent, or call RequestDecision() in its script, and set "
    "Behavior Parameters > Behavior Type to Default. Check that the agent is active and Time.timeScale is not 0."
)
NAN_FIX = (
    "Look in the agent's script for a division by zero, a normalized zero vector, Acos or Sqrt out of range, or "
    "physics that explodes, and clamp the value. If training has met it, go on from an earlier checkpoint (init_from)."
)
PAIR_FIX = "Use releases that belong together (package 3.x or 4.x with mlagents 1.1.0, 2.x with 0.30.0), then rebuild."
SAME_SENSORS_FIX = (
    "Give all agents with one Behavior Name the same sensors, with the same Space Size, stacking, rays and "
    "resolution, or give the odd one its own Behavior Name. Then rebuild."
)
MEMORY_FIX = "Lower {fewer_players}buffer_size or the size of camera observations, then resume_training."
WHOLE_BUILD_FIX = (
    "Copy the whole folder that Unity built, and keep the program's name equal to that of its _Data folder, "
    "or build again."
)
MONO_FIX = "Set Project Settings > Player > Scripting Backend to Mono, and rebuild."
ASCII_FIX = "Move the Unity project or the build to a folder whose whole path has only ASCII characters."
NO_GRAPHICS_FIX = "Pass no_graphics. If the agents have cameras, run the trainer under xvfb-run instead."
NO_EPISODES_FIX = "Set Max Step on the agent to more than 0, or call EndEpisode() on success and failure."
INSTANT_END_FIX = (
    "One ending fires as the episode begins. Log which EndEpisode() call it is, and check that OnEpisodeBegin "
    "resets what it tests: a start inside the goal, or a flag left from the last episode. Then train anew."
)
EMPTY_SENSOR_FIX = (
    "A Grid Sensor needs at least one of its Detectable Tags, and a Buffer Sensor both of its sizes. Set them in the "
    "Inspector, or remove the sensor. Then rebuild."
)
