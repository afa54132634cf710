"""A study whose one running run is played by the test."""

import io
from contextlib import contextmanager

from rich.console import Console

from study.engine.dispatcher import Dispatcher
from study.live.observer import Observer
from study.session import invocation
from study.session.pulse import ended
from study.store.events import Started
from study.store.writer import Writer
from study.support.files import files_pinned
from tests.support import wait_for


@contextmanager
def one_run(*overrides):
    """The first run of a study, and a function that sends its events and stores them."""
    with files_pinned():
        [session] = invocation.open_sessions(["study.yaml"], overrides, Console(file=io.StringIO()))
        with ended([session.pulse]):
            session.open(Writer())
            session.look_up()
            dispatcher = Dispatcher([work := session.work()])
            [run] = dispatcher.next_job("job").tasks[0].run_ids.values()

            def send(*events):
                dispatcher.handle("job", events)
                work.committer.flush(older_than=0)
                session.pulse.tick(at_once=True)
                work.committer.writer.flush()

            send(Started(run, ["left", "right"]))
            study = Observer(session.folder.url)
            wait_for(lambda: study.status() and study.status().training)
            yield study, run, send
