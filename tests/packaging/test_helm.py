"""The chart, installed on a real kube-apiserver. No pod runs, so podman stands in for the kubelet."""

import json
import re
import time
from contextlib import closing

import pytest

from tests.packaging.cluster import Cluster
from tests.packaging.podman import IMAGE
from tests.support.world import DAY, REPO, targets

CHART = REPO / "packaging/helm/sweeper"
CORE, BATCH = "/api/v1/namespaces/default", "/apis/batch/v1/namespaces/default"
CONFIG = '# {{ .Release.Name }} ü\n[policy.builds]\nroot = "${ROOT}"\nmax_age = "7d"\nmin_keep = 1\n'
VALUES = {"image": IMAGE, "claim": "builds", "config": CONFIG, "env": [{"name": "ROOT", "value": "/data"}]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    made = Cluster(tmp_path_factory.mktemp("cluster"))
    with closing(made.servers):
        made.start()
        made.call(CORE, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})
        yield made


@pytest.fixture
def install(cluster, tmp_path):
    def install(name, code=0, **values):
        (tmp_path / "values.json").write_text(json.dumps(VALUES | values))
        return cluster.helm("upgrade", "--install", name, CHART, "--values", tmp_path / "values.json", code=code)

    return install


def stored_pod(cluster, name):
    return cluster.call(f"{BATCH}/cronjobs/{name}")["spec"]["jobTemplate"]["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"schedule": "99 3 * * *"}, "spec.schedule"),
        ({"image": ""}, "image is empty"),
        ({"claim": ""}, "claim is empty"),
        ({"config": ""}, "config is empty"),
        ({"execute": "false"}, "want boolean"),
        ({"runAsUser": 0}, "runAsUser"),
        ({"stateClaim": "builds"}, "leave it empty"),
        ({"shedule": "@daily"}, "shedule"),
    ],
)
def test_bad_values_are_refused(install, values, complaint):
    assert complaint in install("bad", code=1, **values).err


def test_the_command_in_the_manual_installs_a_dry_run(cluster, world):
    shown = re.search(r"^helm (install .*\n.*)", (REPO / "docs/guides/fleet.md").read_text(), re.M)[1]
    world.file("sweeper.toml", content=CONFIG.encode())
    world.link("packaging", REPO / "packaging")
    cluster.helm(*shown.replace("\\\n", "").split(), cwd=world.path)
    assert stored_pod(cluster, "builds")["containers"][0]["args"] == ["run", "--incremental", "--dry-run", "--record"]


def test_an_upgrade_ends_the_deleting_only_when_it_is_told_to(cluster, install):
    def deletes():
        return "--execute" in stored_pod(cluster, "armed")["containers"][0]["args"]

    install("armed", execute=True)
    cluster.helm("upgrade", "armed", CHART)
    assert deletes()
    assert "execute is not set" in install("armed", code=1).err and deletes()
    install("armed", execute=False)
    assert not deletes()
    install("armed")
    assert not deletes()


def test_a_job_starts_a_pod_that_the_restricted_standard_admits_and_no_second_job_starts(cluster, install):
    install("overlap", schedule="0 0 1 1 *", runAsUser=1000680000, secret="pings")

    def make_due(schedule):
        """Makes it look as if the schedule's last time was missed."""
        then = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 400 * DAY))
        cluster.call(f"{BATCH}/cronjobs/overlap", {"spec": {"schedule": schedule}})
        cluster.call(f"{BATCH}/cronjobs/overlap/status", {"status": {"lastScheduleTime": then}})

    def own(kind):
        return cluster.call(f"{kind}?labelSelector=app.kubernetes.io/instance%3Doverlap")["items"]

    def was_held_up():
        make_due("0 0 1 7 *")
        return cluster.call(f"{CORE}/events?fieldSelector=reason%3DJobAlreadyActive")["items"]

    make_due("0 0 1 1 *")
    (pod,) = cluster.servers.wait_for(lambda: own(f"{CORE}/pods"))
    assert pod["spec"]["securityContext"]["runAsUser"] == 1000680000
    assert pod["spec"]["volumes"][-1]["secret"]["secretName"] == "pings"
    cluster.servers.wait_for(lambda: cluster.call(f"{BATCH}/cronjobs/overlap")["status"].get("active"))
    cluster.servers.wait_for(was_held_up)
    assert len(own(f"{BATCH}/jobs")) == len(own(f"{CORE}/pods")) == 1


def run_pod(cluster, podman, world, name):
    """Runs the container of the CronJob as the server has stored it. A claim is the world's directory of that name."""
    pod = stored_pod(cluster, name)
    (container,), user, sources = pod["containers"], pod["securityContext"], {}
    assert container["securityContext"]["readOnlyRootFilesystem"] and "fsGroup" not in user
    for volume in pod["volumes"]:
        directory = sources[volume["name"]] = volume.get("persistentVolumeClaim", {}).get("claimName", volume["name"])
        (world / directory).mkdir(exist_ok=True)
        if "configMap" in volume:  # the kubelet shows each key through two links
            for key, text in cluster.call(f"{CORE}/configmaps/{volume['configMap']['name']}")["data"].items():
                assert text == CONFIG
                world.file(f"{directory}/..2026/{key}", content=text.encode())
                world.link(f"{directory}/..data", "..2026")
                world.link(f"{directory}/{key}", f"..data/{key}")
        else:
            world.give_to(user["runAsUser"], directory)
    options = [f"--user={user['runAsUser']}:{user['runAsGroup']}"]
    options += [f"--env={each['name']}={each['value']}" for each in container["env"]]
    for mount in container["volumeMounts"]:
        access = "ro" if mount.get("readOnly") else "rw"
        options.append(f"--volume={world / sources[mount['name']]}:{mount['mountPath']}:{access}")
    return podman.run(*options, container["image"], *container["args"])


@pytest.mark.root
@pytest.mark.parametrize(("claim", "state"), [("", "builds/.sweeper/sweeper"), ("state", "state/sweeper")])
def test_jobs_are_dry_runs_until_told_otherwise_and_the_state_persists(cluster, install, podman, world, claim, state):
    name = f"sweep{claim}"
    for days in (1, 9):
        world.tree(f"builds/{days}d", days * DAY)
    install(name, stateClaim=claim, runAsUser=1000, runAsGroup=1000)
    assert run_pod(cluster, podman, world, name).targets("DRY-RUN would delete") == ["/data/9d"]
    assert (world / "builds/9d").exists()

    world.age(state.rpartition("/")[0], 30 * DAY)
    install(name, stateClaim=claim, runAsUser=1000, runAsGroup=1000, execute=True)
    assert run_pod(cluster, podman, world, name).targets("DELETED") == ["/data/9d"]
    assert [each for each in world.names("builds") if each != ".sweeper"] == ["1d"]
    assert targets((world / state / "audit.log").read_text(), "DELETED") == ["/data/9d"]
    assert len(json.loads((world / state / "history-builds.json").read_text())["runs"]) == 2
