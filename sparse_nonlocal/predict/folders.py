"""Predicting a folder of files, for snl-predict."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from sparse_nonlocal.checkpoint.trained import Trained, open_trained
from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.findings import Finding, NoteLog, Notes
from sparse_nonlocal.data.formats.las_compression import laz_on_threads
from sparse_nonlocal.data.sources.listing import INPUT_TABLE, LABEL_NEXT_TABLE
from sparse_nonlocal.errors import BadFileError, NoPointsError, UserError, describe_bad_files, for_file
from sparse_nonlocal.predict.attention_cloud import attending_stages, write_attention_clouds
from sparse_nonlocal.predict.base import Input
from sparse_nonlocal.predict.destinations import Job, find_inputs, require_harmless, require_replaceable, stamp_of
from sparse_nonlocal.predict.label_next import Place, PlaceFinder
from sparse_nonlocal.predict.manifest import Manifest, settings_digest
from sparse_nonlocal.predict.outputs import Columns
from sparse_nonlocal.predict.pipeline import overlapped
from sparse_nonlocal.predict.records import require_own_input_table, write_input_table
from sparse_nonlocal.predict.runners import runner_for
from sparse_nonlocal.runtime.custom_models import importing_on
from sparse_nonlocal.utils.interrupts import interruptible
from sparse_nonlocal.utils.progress import Progress
from sparse_nonlocal.utils.storage import aside_of

log = logging.getLogger(__name__)
READ_AHEAD_BYTES = 60 * 10**6  # of two files together: at most about 15 million points
Outcome = tuple[Columns | None, Notes, list[Place] | None]
_EMPTY = Notes(treated={"empty input given an empty output": 1})


def predict(config: PredictConfig) -> None:
    """Write a result for each input. Bad files are reported once all the others are done."""
    trained = open_trained(Path(config.checkpoint), config, config.data, config.votes)
    with importing_on(config.engine), interruptible(), laz_on_threads(torch.get_num_threads()):
        folder = Folder(config, trained)
        errors = folder.label()
    if errors and (len(errors) == len(folder.jobs) or not trained.config.data.skip_bad_files):
        raise UserError(describe_bad_files(errors, len(folder.jobs)))
    if errors:
        log.warning(describe_bad_files(errors, len(folder.jobs), skipped=True))


class Folder:
    """The inputs of one command, on their way to the output."""

    def __init__(self, config: PredictConfig, trained: Trained) -> None:
        self.config, self.notes = config, NoteLog(log.info, log.warning)
        runner = runner_for(trained.task, trained.inference)
        self.runner = runner.with_heights() if config.height_above_ground else runner
        self.output = self.runner.output(config)
        self.finder = PlaceFinder(config.label_next, trained.task) if config.label_next else None
        self.manifest = Manifest(Path(config.input), Path(config.output), settings_digest(config, trained))
        names = find_inputs(Path(config.input), Path(config.output), self.runner.list_inputs)
        results = self.output.destinations(names)
        stages = attending_stages(trained) if config.attention_point is not None else []
        self.surveys = self.runner.surveys(list(names), config.neighbours is True) if config.neighbours else {}
        self.jobs = {
            name: Job(
                path,
                name,
                stamp_of([path, *(self.surveys[path].neighbours(path) if self.surveys else [])]),
                results[name],
                {stage: Path(config.output, f"{name}.attention_{stage}.ply") for stage in stages},
            )
            for path, name in names.items()
        }
        require_harmless(list(self.jobs.values()), config, self.manifest)
        require_own_input_table(Path(config.output))
        if tiles := sum(len(job.stamp) > 1 for job in self.jobs.values()):
            log.info(f"{tiles:,} files are adjacent tiles, and take their context from one another.")
        self._labelled, self._errors = 0, list[BadFileError]()
        self._inspected: set[Path] = set()  # results that were found whole

    def label(self) -> list[BadFileError]:
        jobs = list(self.jobs.values())
        if not self.manifest.exists():  # joining creates it, and a refusal should leave the user's folder as it was
            require_replaceable(jobs, self.config, self.manifest)
        with self.manifest.joined(path for job in jobs for path in job.destinations):
            require_replaceable(jobs, self.config, self.manifest)
            self._require_whole_results()
            self._label_all()
            self._finish()
        return self._errors

    def _require_whole_results(self) -> None:
        for job in self.jobs.values() if self.config.resume and not self.config.overwrite else ():
            if self._is_recorded(job) and (damaged := self._damaged(job)):
                raise UserError(
                    f"{damaged[0]} was cut short or damaged after it was written. "
                    "Delete it, or add overwrite=true to replace what differs."
                )

    def _label_all(self) -> None:
        finished = {name for name, job in self.jobs.items() if self._is_finished(job)}
        if finished:
            log.info(f"{len(finished):,} of {len(self.jobs):,} files are done already.")
        with Progress("Predicting", len(self.jobs), "file", done=len(finished)) as progress:
            busy = self._label_unclaimed(list(self.jobs), progress, finished)
            # A launcher waits for all its processes. A plain command must itself not end before its output is whole.
            if busy and not self.manifest.has_launcher:
                log.info("An identical command is at work in the same output. Waiting for its share of the files.")
                while busy:
                    self.manifest.wait_for(busy[0])
                    busy = self._label_unclaimed(busy, progress, finished)

    def _label_unclaimed(self, names: Sequence[Path], progress: Progress, finished: set[Path]) -> list[Path]:
        """Returns the names that another process had claimed."""
        busy = dict.fromkeys(names)

        def claimed() -> Iterator[Job]:
            for name in self.manifest.claimed(names):
                del busy[name]
                job = self.jobs[name]
                if not self._is_finished(job):  # once more, since another process may have done it meanwhile
                    yield job
                    continue
                for path in job.result_files:
                    aside_of(path).unlink(missing_ok=True)  # what a killed launch left
                self.manifest.release(name)
                progress.advance(count=name not in finished)

        for job, error in overlapped(claimed(), self._read, self._compute, self._write, _fit_together):
            if error:
                self._errors.append(error)
                reason = for_file(error, job.source).cause
                self.manifest.record(job.name, job.stamp, notes=Notes([Finding("file", "refused", reason)]).as_data())
            self._labelled += not error
            self.manifest.release(job.name)
            progress.advance()
        return list(busy)

    def _finish(self) -> None:
        with self.manifest.alone():
            rows = {name: self.manifest.entry(name).row for name, job in self.jobs.items() if self._is_done(job)}
            self.output.finish(rows)
            if self.finder:
                self.finder.write(Path(self.config.output), rows)
            write_input_table(Path(self.config.output))
        if labelled := self._labelled:
            written = {job.result for job in self.jobs.values()}
            place = written.pop() if len(written) == 1 else self.config.output
            shared = " in this process" if self.manifest.has_launcher else ""
            shared += f", and {len(rows):,} are done in all" if len(rows) > labelled else ""
            log.info(f"Labelled {labelled:,} of {len(self.jobs):,} files{shared}: see {place}")
            if lines := "".join(f"\n  {line}" for line in self.notes.summary()):
                log.info(f"{INPUT_TABLE} there says what was found and done in each file. In all:{lines}")
            for advice in sorted(self.output.advice):
                log.info(advice)
            if self.finder:
                log.info(f"{LABEL_NEXT_TABLE} there lists the places to label next.")
            if self.config.attention_point is not None:
                log.info(f"Their attention is in the files *.attention_*.ply in {self.config.output}")

    def _is_finished(self, job: Job) -> bool:
        counts = self.config.resume or self.manifest.is_of_this_launch(self.manifest.entry(job.name))
        return bool(counts and self._is_done(job))

    def _is_done(self, job: Job) -> bool:
        return self._is_recorded(job) and all(path.exists() for path in job.result_files) and not self._damaged(job)

    def _is_recorded(self, job: Job) -> bool:
        entry = self.manifest.entry(job.name)
        has_same_names = entry.sizes is None or all(path.name in entry.sizes for path in job.result_files)
        return has_same_names and entry[:3] == (self.manifest.settings, job.stamp, True)

    def _damaged(self, job: Job) -> list[Path]:
        sizes = self.manifest.entry(job.name).sizes or {}
        unchecked = [path for path in job.result_files if path not in self._inspected and path.exists()]
        self._inspected.update(p for p in unchecked if self.output.is_whole(job.source, p, sizes.get(p.name)))
        return [path for path in unchecked if path not in self._inspected]

    def _read(self, job: Job) -> Input | None:
        """None for a file without points."""
        self.manifest.record(job.name, job.stamp)
        try:
            return self.runner.prepare_file(job.source, self.surveys.get(job.source), self.output.field)
        except NoPointsError as error:
            if error.path != job.source:  # it is a neighbour that has none
                raise
            return None

    def _compute(self, job: Job, prepared: Input | None) -> Outcome:
        notes = prepared.notes if prepared else _EMPTY
        if self.config.attention_point is not None:
            write_attention_clouds(self.runner, job.source, self.config.attention_point, job.attention_clouds)
        columns = self.runner.predict(prepared, self._select) if prepared else None
        places = (
            self.finder.take_places(job.source, prepared, columns) if self.finder and prepared and columns else None
        )
        self.notes.add(job.source, notes)  # only now, since the check of the terrain adds its counts
        return columns, notes, places

    def _select(self, decoded: Columns) -> Columns:
        return self.output.select(decoded) | (self.finder.select(decoded) if self.finder else {})

    def _write(self, job: Job, outcome: Outcome) -> None:
        (columns, notes, places), row = outcome, None
        if columns is None:
            self.output.write_empty(job.source, job.result)
        else:
            row = self.output.write(job.source, job.result, columns)
        self.manifest.record(job.name, job.stamp, job.result_files, places or row, notes.as_data())


def _fit_together(first: Job, second: Job) -> bool:
    return sum(size for job in (first, second) for size, _ in job.stamp[:1]) <= READ_AHEAD_BYTES
