"""A submitted study, from the laptop."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.filesize import decimal

from study.engine import launched
from study.errors import StudyError
from study.session.naming import MARKER, Owner
from study.spec.reader import Document, read
from study.store.filesystem import Folder
from study.submit.files import files_in, is_relative, needed_by
from study.submit.head import Head, Unreachable
from study.submit.job import JOBS, MIRROR, NO, OUTCOME, Outcome, Request, left_behind
from study.support.files import content_digest, digest
from study.trainables.sources import PACKAGE

GOES_ON = "The study goes on. The same command picks it up again; with --stop, it stops it."


class Submission:
    def __init__(
        self,
        cluster: Path,
        specs: Sequence[str],
        overrides: Sequence[str],
        flags: Sequence[str],
        console: Console,
    ) -> None:
        """`flags` are for `study run`. The same words from the same folder are the same submission."""
        self.cluster, self.config, self.console = cluster, launched.read_launcher_file(cluster), console
        self.specs = [os.path.relpath(Path(spec).expanduser()) for spec in specs]
        self.overrides, self.flags = list(overrides), list(flags)
        self.name = digest([str(Path.cwd()), self.specs, sorted(overrides), self.flags])
        # The head runs this very package, so that an edit to the zoo counts without another `ray up`.
        self.package = MIRROR / ".packages" / content_digest(PACKAGE)

    @cached_property
    def documents(self) -> dict[str, Document]:
        return {spec: read(spec, self.overrides) for spec in self.specs}

    def run(self, ends_cluster: bool = False, stops: bool = False) -> int:
        """Returns the study's exit code."""
        try:
            request = self._request(ends_cluster)
            self.head = Head(launched.find_head(self.config, self.cluster))
            self._hand_over(request, stops)
        except launched.ClusterIsDown:
            if not ends_cluster or not (outcome := self._outcome_in_storage()):
                raise
            self.console.print(f"The cluster has ended. This is what it left.\n{outcome.output}", end="")
            return self._present(request, outcome, outcome.studies)
        except StudyError as error:
            if not ends_cluster:
                raise
            raise StudyError(
                f"{error}\nNothing was started, so --down ends nothing; `ray down {self.cluster}` does."
            ) from None
        self._follow()
        code = self._bring_back(request)
        if ends_cluster:
            self.console.print("The cluster ends, once no other submitted study is running.")
        return code

    def _hand_over(self, request: Request, stops: bool) -> None:
        """Starts the study, unless the head has it from an earlier command."""
        self.head.send(PACKAGE.parent, _below(PACKAGE.parent, files_in(PACKAGE)), self.package)
        if stops and not self._ask("stop"):
            raise StudyError("nothing is running that was submitted with these words from this folder")
        if not self._ask("prepare", request.model_dump_json()):
            self.console.print(f"Picking up the study on {self.head.address}.")
            return
        files = list(map(Path, request.files))
        size = decimal(sum(file.stat().st_size for file in files))
        self.console.print(f"Sending {len(files):,} files ({size}) to {self.head.address}.")
        self.head.send(Path("/"), _below(Path("/"), [*files, *self._markers()]), MIRROR)
        self._ask("start")

    def _request(self, ends_cluster: bool) -> Request:
        if ends_cluster and (spec := self._stored_on_a_rented_disk()):
            raise StudyError(
                f"{spec}: storage: {self.documents[spec].spec.storage} is on the head's disk, which --down "
                "deletes; add storage=s3://BUCKET/results"
            )
        sent = set().union(*map(needed_by, self.documents.values()))
        files = sorted({file for path in sent for file in files_in(path, self._outputs())})
        return Request(
            folder=str(Path.cwd()),
            specs=self.specs,
            overrides=self.overrides,
            flags=self.flags,
            ends_cluster=ends_cluster,
            dies_with_cluster=bool(self._stored_on_a_rented_disk()),
            sent=list(map(str, sent)),
            files=list(map(str, files)),
            stamp=digest([str(self.package), [(str(file), file.stat().st_mtime_ns) for file in files]]),
        )

    def _outputs(self) -> set[Path]:
        places = (
            place for each in self.documents.values() for place in (each.spec.storage, each.spec.reports)
        )
        return {Path(os.path.normpath(Path.cwd() / place)) for place in places if is_relative(place)}

    def _markers(self) -> list[Path]:
        """With them, the head gives a study no name that another spec has here."""
        return [marker for folder in self._outputs() for marker in folder.glob(f"*/{MARKER}")]

    def _follow(self) -> None:
        try:
            has_ended = self._ask("follow")
        except KeyboardInterrupt:
            raise KeyboardInterrupt(GOES_ON) from None
        except Unreachable as error:
            raise StudyError(f"{error}\n{GOES_ON}") from None
        if not has_ended:
            raise StudyError("the study's process on the head is gone; the same command resumes it")

    def _bring_back(self, request: Request) -> int:
        with TemporaryDirectory(prefix="study-") as scratch:
            self.head.fetch(JOBS / self.name / OUTCOME, Path(scratch))
            outcome = Outcome.model_validate_json(Path(scratch, OUTCOME).read_bytes())
            fetched = {
                spec: self._fetch(spec, place, Path(scratch)) for spec, place in outcome.studies.items()
            }
            self._ask("fetched")
            return self._present(request, outcome, fetched)

    def _present(self, request: Request, outcome: Outcome, folders: dict[str, str]) -> int:
        from study.report import write_report
        from study.store.tables import load

        if folders:
            reports = self.documents[self.specs[0]].spec.reports
            reports = reports if is_relative(reports) else "reports"
            page = write_report(list(map(load, folders.values())), Path(reports))
            if len(self.specs) == 1:
                Owner(Path(self.specs[0])).mark(Folder(str(page.parent)))
            self.console.print(f"Report on this machine: {page}")
        if outcome.stamp != request.stamp:
            self.console.print(
                "Files have changed here since they were sent. Submit it again to use them.", style="yellow"
            )
        return outcome.code

    def _fetch(self, spec: str, place: str, scratch: Path) -> str:
        """A study's tables and logs, to where a run on this machine would have put them."""
        if "://" in place:
            return place
        storage = self.documents[spec].spec.storage
        target = Path(storage) if is_relative(storage) else scratch
        self.head.fetch(PurePath(place), target)
        return str(target / PurePath(place).name)

    def _stored_on_a_rented_disk(self) -> str | None:
        """A spec whose results would end with the cluster."""
        on_disk = (spec for spec, document in self.documents.items() if "://" not in document.spec.storage)
        return next(on_disk, None) if launched.is_rented(self.config) else None

    def _outcome_in_storage(self) -> Outcome | None:
        left = Folder(self.documents[self.specs[0]].spec.storage).read(left_behind(self.name))
        return Outcome.model_validate_json(left) if left else None

    def _ask(self, action: str, given: str = "") -> bool:
        path = f"PYTHONPATH=~/{self.package}${{PYTHONPATH:+:$PYTHONPATH}}"
        command = f"{path} python -P -m study.submit.job {action} {self.name}"
        return self.head.run(command, given, answers=(0, NO)) == 0


def _below(folder: Path, files: Iterable[Path]) -> list[str]:
    return [str(file.relative_to(folder)) for file in files]
