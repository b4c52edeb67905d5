"""A DVC project like this one, with the demo set and quick settings."""

import shutil
import subprocess

import yaml

from masksift.config import load_config
from tests.runs import PROJECT, QUICK, activated


class Project:
    def __init__(self, folder, demo):
        self.folder = folder
        (folder / ".dvc").mkdir(parents=True)
        for name in ("dvc.yaml", "data.dvc", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
            shutil.copy(PROJECT / name, folder / name)
        shutil.copytree(demo, folder / "data")
        self.set_params({})
        self("git", "init")
        self("git", "config", "user.name", "test")
        self("git", "config", "user.email", "test@example.org")

    def __call__(self, *command):
        done = subprocess.run(command, cwd=self.folder, env=activated(), capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def set_params(self, settings):
        config = load_config(PROJECT / "params.yaml").with_settings(QUICK | settings)
        (self.folder / "params.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json")))

    def commit(self):
        self("git", "add", ".")
        self("git", "commit", "-m", "Change")
