import pytest

from sparsemc.execution import cgroups, resources

SYSTEMD = {
    "proc/self/cgroup": "0::/work.slice/job.scope/step\n",
    "sys/fs/cgroup/work.slice/memory.max": "3000\n",
    "sys/fs/cgroup/work.slice/cpu.max": "50000 100000\n",
    "sys/fs/cgroup/work.slice/job.scope/memory.max": "5000\n",
    "sys/fs/cgroup/work.slice/job.scope/step/memory.max": "max\n",
    "sys/fs/cgroup/work.slice/job.scope/step/cpu.max": "max 100000\n",
    "sys/fs/cgroup/other.slice/memory.max": "1000\n",
}
SLURM = {
    "proc/self/cgroup": "5:cpu,cpuacct:/slurm/job_7\n4:memory:/slurm/job_7/step_0\n0::/\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes": "3000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu/slurm/job_7/cpu.cfs_quota_us": "100000\n",
    "sys/fs/cgroup/cpu/slurm/job_7/cpu.cfs_period_us": "100000\n",
}
# The path is the host's, and the container sees its own group as the root.
DOCKER = {
    "proc/self/cgroup": "5:cpu:/docker/1f\n4:memory:/docker/1f\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "3000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
}


@pytest.mark.parametrize("files", [SYSTEMD, SLURM, DOCKER], ids=["systemd", "slurm", "docker"])
def test_the_least_limit_on_the_path_holds(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = cgroups.limits(tmp_path)
    monkeypatch.setattr(cgroups, "limits", lambda: found)
    assert (resources.allowed_memory(), resources.allowed_cores(), found.cores) == (3000, 1, [1])


def test_a_system_without_control_groups_has_no_limits(tmp_path):
    assert cgroups.limits(tmp_path) == cgroups.Limits(memory=[], cores=[])
