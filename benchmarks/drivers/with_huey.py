"""huey on its SQL storage. It deletes a job when it takes it, and keeps no log."""

from huey.contrib.sql_huey import SqlHuey

from .protocol import URL, serve

huey = SqlHuey("bench", database=URL)
calls = 0


@huey.task(name="noop")
def noop(i):
    global calls
    calls += 1


def seed(count):
    with huey.storage.database.atomic():
        return seed_single(count)


def seed_single(count):
    for i in range(count):
        noop(i)
    return {"count": count}


def drain():
    while task := huey.dequeue():
        huey.execute(task)
    return {"count": calls}


if __name__ == "__main__":
    huey.pending_count()
    serve({"install": lambda: {"count": 0}, "seed-jobs": seed, "seed-jobs-single": seed_single, "drain": drain})
