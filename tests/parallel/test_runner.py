from rsfeature.parallel.runner import Runner


def test_tasks_start_in_the_order_of_their_items():
    started = []
    Runner(worker_count=1).map(started.append, range(120))
    assert started == list(range(120))
