"""What differs between two jobs of a CI system."""

import os
import uuid
from pathlib import Path

PER_JOB = (
    *("GITHUB_RUN_ID", "GITHUB_SHA", "CI_JOB_TOKEN", "HOSTNAME", "USER", "LOGNAME", "JOB_NAME"),
    *("GIT_COMMIT", "AGENT_NAME", "SYSTEM_JOBID", "DRONE_BUILD_NUMBER", "CC_TEST_REPORTER_ID"),
)


def job_variables(folder: Path) -> dict[str, str]:
    """Of a new job, whose home and temporary folders it makes under `folder`."""
    home, temporary = folder / "home", folder / "tmp"
    for one in (home / ".local/bin", temporary):
        one.mkdir(parents=True, exist_ok=True)
    return {name: uuid.uuid4().hex for name in (*PER_JOB, f"SECRET_{uuid.uuid4().hex}")} | {
        "HOME": str(home),
        "TMPDIR": str(temporary),
        "NVM_DIR": str(home / ".nvm"),
        "PATH": f"{home}/.local/bin:{os.environ['PATH']}",
    }
