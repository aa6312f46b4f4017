"""The files that a run leaves, and the parts of docs/ that it refreshes."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from bench import machine
from bench.options import MEMIF, SIMULATED, WIRED, Options, parse
from bench.pages import Manual, Run
from bench.plot import draw
from bench.result import Result, as_json, figures, markdown
from bench.session import Session


def method(options: Options, hugepages: bool) -> dict[str, str]:
    return {
        "ports": {SIMULATED: "simulated NIC, not a wire",
                  MEMIF: "virtual memif ports, with the generator on another CPU",
                  WIRED: f"{' and '.join(options.ports)}, with an outside generator",
                  }[options.medium],
        "workers": f"{len(options.cpus)} worker{'s' * (len(options.cpus) > 1)} "
                   f"on CPU {','.join(map(str, options.cpus))}",
        "rings": f"{options.descriptors} descriptors, burst {options.burst}",
        "frames": f"{options.frame_size}-byte frames",
        "table": f"full tables from {options.table.name}" if options.table
                 else f"full tables generated from seed {options.seed}"
                      + (f" at scale {options.scale}" if options.scale != 1 else ""),
        "memory": "hugepages" if hugepages else "no hugepages",
    }


def departures(options: Options, hugepages: bool) -> list[str]:
    """From the default method. The ports are none, as each kind has tables of its own."""
    usual = replace(parse([]), memif=options.memif, cpus=options.cpus[-1:])
    return [fact for fact in method(options, hugepages).values()
            if fact not in method(usual, hugepages=True).values()]


class Report:
    """The files are complete after each study, so a run that is cut short keeps what it found."""

    def __init__(self, options: Options, hugepages: bool, top: Path) -> None:
        self._options, self._top = options, top
        self._departures = departures(options, hugepages)
        self._about = {"machine": machine.describe(options.fwd),
                       "method": method(options, hugepages)}
        self._text = "".join(f"- {name.title()}: {'; '.join(facts.values())}\n"
                             for name, facts in self._about.items())
        self.results: dict[str, Result] = {}
        self.verified = 0
        print(self._text, flush=True)

    def add(self, name: str, result: Result, session: Session) -> None:
        output = self._options.output
        self.verified += session.verified
        self.results[name] = result
        result.turns = result.turns or (f"{session.options.rounds} interleaved rounds of "
                                        f"{session.options.seconds} s")
        print(f"## {result.title}\n\n{markdown(result)}", flush=True)
        picture = ""
        if result.plot:
            facts = self._about["machine"] | self._about["method"]
            caption = "; ".join(facts[key] for key in ("ports", "processor", "cpus"))
            draw(result, result.plot, caption, output / f"{name}.svg")
            picture = f"![{result.title}]({name}.svg)\n\n"
        self._text += f"\n## {result.title}\n\n{picture}{markdown(result)}"
        (output / "report.md").write_text(self._text)
        (output / "results.json").write_text(json.dumps(
            {**self._about, "verified_packets": self.verified,
             "studies": {study: as_json(found) for study, found in self.results.items()}},
            indent=1, ensure_ascii=False))
        if self._options.docs and not result.doubts:
            self._publish(name, result)

    def _publish(self, name: str, result: Result) -> None:
        part, manual = f"{name}-memif" if self._options.memif else name, Manual(self._top)
        picture = f"![{result.title}](plots/{part}.svg)\n\n" if result.plot else ""
        run = Run.on(self._about["machine"], () if result.has_own_ports else self._departures)
        if not manual.publish(f"compare {part}", f"\n{picture}{figures(result)}", run):
            print(f"compare: no page in docs/ has a place for {part}", file=sys.stderr)
        elif result.plot:
            draw(result, result.plot, self._about["method"]["ports"],
                 manual.docs / f"plots/{part}.svg")
