"""The options of `edge-verify`. Nothing heavy is imported until they are known to be right."""

import argparse
import os
from collections.abc import Sequence

from edge_runtime import console

STATUSES = "exit status: 0 accepted or done, 1 rejected, 2 error, 3 undecided (not enough speech)"


def parser() -> console.Parser:
    parser = console.Parser(
        prog="edge-verify", description="Offline speaker verification.", epilog=STATUSES
    )
    parser.add_argument("audio", nargs="*", metavar="AUDIO", help="a file, or - for standard input")
    action = parser.add_argument_group("actions").add_mutually_exclusive_group()
    action.add_argument("--enroll", metavar="ID", help="enrol a speaker from one or more AUDIO")
    action.add_argument("--claim", metavar="ID", help="is AUDIO this speaker?")
    action.add_argument("--identify", action="store_true", help="which enrolled speaker is AUDIO?")
    action.add_argument("--list", action="store_true", help="list the enrolled speakers")
    action.add_argument("--remove", metavar="ID", help="delete a speaker's voiceprint")
    action.add_argument("--info", action="store_true", help="describe the bundle")
    action.add_argument(
        "--calibrate",
        metavar="FOLDER",
        help="refit the threshold to recordings made on site, one sub-folder a person",
    )
    action.add_argument("--benchmark", action="store_true", help="time a claim on this machine")
    parser.add_argument(
        "--bundle", metavar="PATH", help="default: $EDGE_VERIFY_BUNDLE, else your data folder"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    console.add_false_accept_rate(parser)
    enrolling = parser.add_argument_group("enrolling").add_mutually_exclusive_group()
    enrolling.add_argument("--add", action="store_true", help="add audio to an enrolled speaker")
    enrolling.add_argument("--replace", action="store_true", help="replace an enrolled speaker")
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """The options, with the name of the chosen one in `action`."""
    command = parser()
    options = command.parse_intermixed_args(arguments)
    names = ("enroll", "claim", "identify", "list", "remove", "info", "calibrate", "benchmark")
    options.action = next((n for n in names if getattr(options, n) not in (None, False)), None)
    if options.action is None:
        command.error("choose an action, such as --enroll ID AUDIO or --claim ID AUDIO")
    if options.action == "enroll":
        if not options.audio:
            command.error("--enroll needs at least one AUDIO")
    elif options.add or options.replace:
        command.error("--add and --replace go with --enroll")
    elif options.action in ("claim", "identify"):
        if len(options.audio) != 1:
            command.error(f"--{options.action} needs exactly one AUDIO")
    elif options.audio:
        command.error(f"--{options.action} takes no AUDIO")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    # A claim is too small to share between cores, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    def act() -> int:
        from edge_runtime import commands

        return commands.run(options)

    return console.run("edge-verify", act)
