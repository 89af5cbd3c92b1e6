from contextlib import contextmanager


def finish(project, name):
    return project.server.ok("get_campaign", name=name, wait_timeout=600, limit=-1)


def reasons(campaign):
    return {run["run_id"]: run["end_reason"] for run in campaign["runs"]}


@contextmanager
def editing(campaign):
    record = campaign.read()
    yield record
    record.save(campaign.record_file)
