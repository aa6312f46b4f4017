"""The files that a run leaves, and the parts of docs/ that it refreshes."""

import json
import shutil
from dataclasses import asdict

from bench import machine
from bench.options import MEMIF, SIMULATED, WIRED, Options
from bench.pages import DOCS, publish
from bench.plot import draw
from bench.result import Result, markdown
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


class Report:
    """The files are complete after each study, so a run that is cut short keeps what it found."""

    def __init__(self, options: Options, hugepages: bool) -> None:
        self._options = options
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
             "studies": {study: asdict(found) for study, found in self.results.items()}},
            indent=1, ensure_ascii=False))
        if self._options.docs:
            self._publish(name, result)

    def _publish(self, name: str, result: Result) -> None:
        part = f"{name}-memif" if self._options.memif else name
        conditions = "; ".join(self._about["machine"].values())
        if not result.has_own_ports:
            conditions += ". Unless stated: " + "; ".join(self._about["method"].values())
        picture = f"![{result.title}](plots/{part}.svg)\n\n" if result.plot else ""
        if publish(f"compare {part}", picture + markdown(result), conditions) and result.plot:
            shutil.copyfile(self._options.output / f"{name}.svg", DOCS / f"plots/{part}.svg")
