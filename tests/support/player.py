"""The bundled player, with switches for faults and for other kinds of game. It runs in the trainer's Python.

N counts the decisions of all agents since this process started, as the trainer's step does for one behavior.
"""

import itertools
import json
import math
import os
import random
import sys
import threading
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path[0] = str(Path(__file__).parents[2] / "src/mlagents_mcp/inside")

from player import academy, channels, games  # noqa: E402
from player.agent import Group  # noqa: E402

CAMERA_SHAPE = [3, 20, 20]

NOISE = """\
Fallback handler could not load library Game_Data/Mono/libc.so
ERROR: Shader Sprites/Default shader is not supported on this GPU (none of subshaders/fallbacks are suitable)
WARNING: Shader Unsupported: 'Standard' - All subshaders removed
Spawned the arena with no error
UnityEngine.Debug:Log (object)
Arena:Start () (at Assets/Scripts/Arena.cs:18)
"""
EXCEPTION = """\
NullReferenceException: Object reference not set to an instance of an object
  at SeekerAgent.OnActionReceived (Unity.MLAgents.Actuators.ActionBuffers actions) [0x0001c] in <5d1f0c>:0
  at Unity.MLAgents.Agent.AgentStep () [0x00032] in <9b2e47>:0
  at Unity.MLAgents.Academy.EnvironmentStep () [0x000a1] in <9b2e47>:0
"""


def switches():
    parser = academy.unity_arguments()
    add = parser.add_argument
    for fault in ("crash", "quit", "freeze", "goodbye", "nan-observation", "nan-reward", "collapse"):
        add(f"--{fault}-after", type=int, metavar="N")
    add("--slow", type=float, default=0, metavar="SECONDS", help="the pause before each exchange")
    add("--slow-after", type=int, default=0, metavar="N")
    add("--only-while", type=Path, metavar="FILE", help="faults that have an N strike only while this file exists")
    add("--only-first", nargs=2, metavar=("K", "FILE"), help="and only in the first K players; FILE counts them")
    add("--stop-when", type=Path, metavar="FILE", help="the Editor's Stop button is pressed once this file exists")
    add("--pause-while", type=Path, metavar="FILE", help="and its Pause button")
    add("--crash-at-start", action="store_true")
    add("--never-connect", action="store_true")
    add("--no-decisions", action="store_true")
    add("--api-version", default=academy.Academy.api_version)
    add("--package-version", default=academy.Academy.package_version)
    add("--ignore-shutdown", action="store_true")
    add("--exceptions", action="store_true", help="one C# exception in the log for every tenth exchange")
    add("--vanish-after", type=int, metavar="N", help="the first agent goes silent without ending its episode")

    add("--game", choices=games.GAMES, help="a bundled game, in place of the one that the switches below describe")
    add("--endless", action="store_true")
    add("--instant-win", action="store_true", help="one decision, and a reward of 3 give or take 0.01")
    add("--constant-reward", action="store_true", help="15 to 25 decisions, and a reward of 1")
    add("--mixed-episodes", action="store_true", help="start in turn: 2 decisions for 0, and 100 decisions for 1")

    add("--behavior", action="append", metavar="NAME", help="repeat it for several behaviors")
    add("--agents", type=int, default=16, help="for each behavior, team and area")
    add("--observations", type=int, default=4)
    add("--signal", action="store_true", help="three more observations and an action; it pays to follow the first")
    add("--camera", action="store_true")
    add("--channels-last", action="store_true", help="the camera as Unity packages before 3.0 send it")
    add("--discrete", action="store_true", help="two branches of three, in place of the continuous actions")
    add("--hybrid", action="store_true", help="the continuous actions, and a branch of three whose first is masked")
    add("--stats", action="store_true", help="custom statistics, among them masked actions that were taken")
    add("--respawn", action="store_true", help="agents are disabled and enabled after a round, and so get new ids")
    add("--asymmetric", action="store_true", help="the second team's behavior is Rival")
    add("--head-start", type=float, default=0, help="how much faster the first team is")
    add("--own-log", metavar="FILE", help="in place of the log that the trainer asks for")
    add("--apart", action="store_true", help="in teams, each agent still ends its episodes alone")
    add("--groups", action="store_true", help="pairs that earn only group reward")
    add("--teams", type=int, default=1, help="teams race: the first to arrive gets 1, the other -1")
    add("--effort", type=float, default=0, help="what moving costs, as group reward beside the agents' own reward")
    add("--unscored", action="store_true", help="agents earn nothing, and pay a little for moving")
    add("--late", type=int, metavar="STEPS", help="the last behavior or team appears after so many steps")
    add("--rounds", type=int, metavar="STEPS", help="all agents play rounds of this length, with a point for a target")
    add("--round-luck", type=float, default=0, help="the spread of a bonus that all agents of a round share")
    add("--launch-luck", type=float, default=0, help="the spread of a bonus that is drawn at start-up, with no seed")
    add("--mirrored", action="store_true", help="the same sizes, but the observations are in another order")
    add("--metrics-port", type=int, help="serves JSON at /metrics; 0 takes a free port")
    return parser


def hang():
    while True:
        time.sleep(60)


def crash():
    if sys.platform == "win32":
        os._exit(3)  # abort() could open a dialog.
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.abort()


class Agent(games.Walker):
    def __init__(self, player, behavior, team):
        self.options = options = player.options
        self.behavior_name = behavior
        self.continuous_actions = 0 if options.discrete else 3 if options.signal else 2
        self.discrete_branches = (3, 3) if options.discrete else (3,) if options.hybrid else ()
        is_scripted = options.endless or options.instant_win or options.constant_reward or options.mixed_episodes
        self.max_step = 0 if is_scripted or options.rounds else 40
        self.in_match = (options.groups or options.teams > 1) and not options.apart
        self.signal = 0
        super().__init__(player, team)

    def on_episode_begin(self):
        super().on_episode_begin()
        self.script = None
        self.followed = 0.0
        if self.options.signal:
            self.signal = self.rng.choice((-1, 1))
        if self.options.endless:
            self.script = math.inf, 0.0
        elif self.options.instant_win:
            self.script = 1, self.rng.gauss(3, 0.01)
        elif self.options.constant_reward:
            self.script = self.rng.randint(15, 25), 1.0
        elif self.options.mixed_episodes:
            self.script = next(self.academy.mix)

    def collect_observations(self):
        size = self.options.observations
        values = super().collect_observations()[:: -1 if self.options.mirrored else 1]
        values = (values + [0.0] * size)[:size]
        if self.options.signal:
            values += [self.signal, self.rng.uniform(-1, 1), 1.0]
        return [math.nan] * size if self.academy.due(self.options.nan_observation_after) else values

    def write_sensors(self, observations):
        if self.options.camera:
            pixels = [(self.x + 1) / 2] * math.prod(CAMERA_SHAPE)
            shape = CAMERA_SHAPE[::-1] if self.options.channels_last else CAMERA_SHAPE
            observations.add(shape=shape, name="CameraSensor").float_data.data.extend(pixels)
        super().write_sensors(observations)

    def masked_actions(self):
        return [True, False, False] if self.options.hybrid else ()

    def add_reward(self, reward):
        if self.script or self.options.unscored:
            return
        if self.options.groups and not self.options.effort:
            self.group.add_group_reward(reward)
        else:
            super().add_reward(reward)

    def on_action_received(self, continuous, discrete):
        options, player = self.options, self.academy
        moves = continuous or [choice - 1 for choice in discrete]
        moves = [move * (1 + options.head_start * (self.team == 0)) for move in moves]
        player.forbidden_taken += options.hybrid and discrete[0] == 0
        self.move(*((0, 0) if player.due(options.collapse_after) else moves[:2]))
        self.add_reward(-1 / 40)
        if options.effort:
            self.group.add_group_reward(-options.effort * math.hypot(*moves))
        if options.unscored:
            self.set_reward(-0.001 * math.hypot(*moves))
        if options.signal:
            self.followed += self.signal * moves[2]
            if self.has_arrived or self.step_count >= self.max_step:
                self.add_reward(self.followed / max(1, self.step_count))
        if player.due(options.nan_reward_after):
            self.set_reward(math.nan)
        if self.script:
            if self.step_count >= self.script[0]:
                self.set_reward(self.script[1])
                self.end_episode()
        elif self.has_arrived:
            self.add_reward(0.8)
            if options.rounds:
                self.place_target()
            elif not self.in_match:
                self.end_episode()


class Player(academy.Academy):
    def __init__(self, options):
        options.log_file = options.own_log or options.log_file
        super().__init__(options)
        self.api_version = options.api_version
        self.package_version = options.package_version
        self.steps = self.exchanges = self.forbidden_taken = 0
        self.mix = itertools.cycle([(2, 0.0), (100, 1.0)])
        self.launch_luck = random.gauss(0, options.launch_luck)
        self.gravity = 0.0
        self.matches = []
        self.among_first = self.armed = True
        if options.only_first:
            limit, counter = options.only_first
            with open(counter, "ab") as file:
                file.write(b".")
                file.flush()
                self.among_first = file.tell() <= int(limit)

    def due(self, after):
        return after is not None and self.steps >= after and self.armed

    def start(self):
        self.log(f"argv: {json.dumps(sys.argv[1:])}\npid: {os.getpid()}\n{NOISE}")
        if self.options.metrics_port is not None:
            self.serve_metrics()
        if self.options.crash_at_start:
            crash()
        if self.options.never_connect:
            hang()
        self.run(Player.load_scene)
        if self.options.ignore_shutdown:
            hang()

    def load_scene(self):
        options = self.options
        self.strike()
        if options.game:
            games.load_scene(self)
            return
        self.log(f"size at the start: {self.parameters.get_with_default('size', 0.0):g}")
        self.parameters.register_callback("gravity", lambda value: setattr(self, "gravity", value))
        self.fixed_updates.append(self.fixed_update)
        behaviors = options.behavior or ["Seeker"]
        self.to_come = []
        for behavior in behaviors:
            for _ in range(math.ceil(options.agents * self.num_areas / (1 + options.groups))):
                self.matches.append([])
                for team in range(options.teams):
                    side = (self.matches[-1], "Rival" if options.asymmetric and team else behavior, team)
                    if options.late and (behavior, team) == (behaviors[-1], options.teams - 1):
                        self.to_come.append(side)
                    else:
                        self.add_side(*side)

    def add_side(self, match, behavior, team):
        match.append([Agent(self, behavior, team) for _ in range(1 + self.options.groups)])
        if self.options.groups:
            group = Group(self)
            for agent in match[-1]:
                group.register(agent)

    def fixed_update(self):
        options = self.options
        if self.total_step_count == options.late:
            for side in self.to_come:
                self.add_side(*side)
        if options.rounds and self.total_step_count % options.rounds == 0:
            luck = self.launch_luck + self.random.gauss(0, options.round_luck)
            for agent in list(self.agents):
                agent.add_reward(luck)
                agent.end_episode()
                if options.respawn:
                    agent.disable()
                    agent.enable()
        for sides in self.matches:
            if sides and sides[0][0].in_match and not options.rounds:
                self.settle(sides)
        if self.due(options.vanish_after):
            self.agents = [agent for agent in self.agents if agent.id != 0]

    def settle(self, sides):
        """Everyone in a match ends together."""
        arrived = [any(agent.has_arrived and not agent.script for agent in side) for side in sides]
        for side, has_arrived in zip(sides, arrived) if any(arrived) else ():
            if len(sides) > 1:
                side[0].add_reward(-0.8 * has_arrived)
                for agent in side[:1] if self.options.groups else side:
                    agent.add_reward(0.0 if all(arrived) else 1.0 if has_arrived else -1.0)
            for agent in side:
                agent.end_episode()

    def decide(self):
        if self.options.stats:
            self.stats.add("Size", self.parameters.get_with_default("size", 0.0))
            self.stats.add("Gravity", self.gravity)
            self.stats.add("Forbidden", self.forbidden_taken, channels.MOST_RECENT)
            self.stats.add("Exchanges", 1.0, channels.SUM)
        asking = sum(map(len, self._waiting.values()))
        asked_at = time.monotonic()
        super().decide()
        if time.monotonic() - asked_at > 0.25:
            self.log(f"waited: {time.monotonic() - asked_at:.2f}")
        self.strike()
        self.steps += asking
        self.exchanges += 1

    def strike(self):
        options = self.options
        self.armed = self.among_first and (options.only_while is None or options.only_while.exists())
        if options.no_decisions or self.due(options.freeze_after):
            hang()
        if self.due(options.crash_after):
            crash()
        if self.due(options.quit_after):
            os._exit(0)
        while options.pause_while and options.pause_while.exists():
            time.sleep(0.1)
        if self.due(options.goodbye_after) or (options.stop_when and options.stop_when.exists()):
            self.exchange(self.message_type(header={"status": 400}))
            os._exit(0)
        if options.slow and self.due(options.slow_after):
            time.sleep(options.slow)
        if options.exceptions and self.exchanges % 10 == 0:
            self.log(EXCEPTION)

    def serve_metrics(self):
        from http.server import BaseHTTPRequestHandler
        from socketserver import TCPServer

        player = self

        class Metrics(BaseHTTPRequestHandler):
            def do_GET(self):
                if self.path != "/metrics":
                    self.send_error(404)
                    return
                body = json.dumps({"steps": player.steps, "agents": len(player.agents), "pid": os.getpid()}).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        server = TCPServer(("127.0.0.1", self.options.metrics_port), Metrics)
        self.log(f"metrics_port: {server.server_address[1]}")
        threading.Thread(target=server.serve_forever, daemon=True).start()


if __name__ == "__main__":
    academy.ignore_ctrl_c()
    Player(switches().parse_known_args()[0]).start()
