def test_telemetry_comes_from_the_runs_own_players(real):
    real.launch_endless("run", env_path=real.build("--metrics-port", 0))
    (player,) = real.server.ok("get_telemetry", run_id="run")["players"]
    assert player["metrics"]["pid"] == player["pid"] and player["metrics"]["steps"] > 0 and player["memory_mb"] > 1
