"""`mlagents-mcp` alone serves MCP; with arguments it is a command line. Neither loads the other."""

import os
import sys

from mlagents_mcp.base.errors import Failure


def main() -> None:
    try:
        if sys.argv[1:]:
            from mlagents_mcp.cli.app import run

            sys.exit(run(sys.argv[1:]))
        from mlagents_mcp.host.machine import inherit_display
        from mlagents_mcp.project.settings import Project
        from mlagents_mcp.server.app import serve

        if sys.stdin.isatty():
            print("Serving MCP on standard input. For the commands, press Ctrl-C and add --help.", file=sys.stderr)
        inherit_display()
        serve(Project.from_environment(os.environ))
    except Failure as failure:
        from mlagents_mcp.cli.commands import for_terminal

        sys.exit(f"{failure.message} {for_terminal(failure.fix)}")
    except BrokenPipeError:  # a command such as `head` has read enough
        os._exit(141)
    except KeyboardInterrupt:
        sys.stdout.flush()
        os._exit(130)  # a thread that reads standard input would hold up an ordinary exit


if __name__ == "__main__":
    main()
