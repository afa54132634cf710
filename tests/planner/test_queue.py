from types import SimpleNamespace

from study.planner.queue import RunQueue
from study.trainables.runs import Run


def test_configurations_take_turns_and_the_slowest_go_first():
    queue, seconds, order = RunQueue(), {"quick": 1, "slow": 9, "middling": 5}, []
    for name in seconds:
        for seed in range(2):
            queue.add(Run(SimpleNamespace(id=name), seed, name, name))
    while queue:
        run = queue.take()
        queue.note_duration(run, seconds[run.label])
        order.append(run.label)
    assert order == ["quick", "slow", "middling", "slow", "middling", "quick"]
