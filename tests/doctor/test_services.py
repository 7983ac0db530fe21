"""The doctor's steps for the data folder and the broker, and steps that crash."""

import signal
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from pydantic import SecretStr

from bf16check.doctor import examination
from bf16check.doctor.examination import Trial, examine
from bf16check.doctor.services import try_broker, try_data_folder
from bf16check.runs.history import History
from bf16check.runs.history.database import FILE_NAME
from bf16check.settings import Settings
from tests.runs.fleet.brokers import PASSWORD, Broker


def test_a_folder_that_is_not_there_yet_is_not_made(tmp_path):
    assert try_data_folder(tmp_path / "new" / "data").status == "ok"
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_cannot_be_made_is_broken(tmp_path):
    (tmp_path / "file").touch()
    assert try_data_folder(tmp_path / "file" / "data")[:2] == (
        "broken",
        f"Nothing can be written in {tmp_path}/file: Not a directory.",
    )


def test_a_sound_history_a_later_one_and_a_damaged_one(tmp_path):
    History(tmp_path).close()
    assert try_data_folder(tmp_path).status == "ok"
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 999")
    assert try_data_folder(tmp_path).remedy.startswith("Upgrade")
    (tmp_path / FILE_NAME).write_text("No database" * 100)
    assert try_data_folder(tmp_path).remedy.startswith("Restore a backup")


@pytest.mark.extras
def test_a_real_redis_that_answers_refuses_or_is_gone():
    from bf16check.runs.fleet.broker import SERVER_RELEASE, release

    with closing(Broker()) as broker, closing(broker.client()) as redis:
        url = Settings(broker=broker.url).broker
        assert try_broker(url)[:2] == ("ok", f"Redis answers at 127.0.0.1:{broker.port}. No server uses it yet.")
        redis.set(SERVER_RELEASE, release())
        assert try_broker(url).status == "ok"
        redis.set(SERVER_RELEASE, "0.1")
        assert try_broker(url).remedy == "Install the same version on both."
        assert "refuses the password" in try_broker(SecretStr(f"redis://:wrong@127.0.0.1:{broker.port}")).detail
    gone = try_broker(url)
    assert (gone.status, PASSWORD[:6] in gone.detail) == ("broken", False)


@pytest.mark.extras
def test_a_crash_and_an_exception_are_broken_steps(tmp_path, monkeypatch):
    trials = [
        Trial("crash", partial(signal.raise_signal, signal.SIGSEGV), "Mend it."),
        Trial("next", partial(int, "1"), "", ("crash",)),
        Trial("last", partial(int, "1"), "", ("next",)),
        Trial("apart", partial(int, "x"), "Mend that."),
    ]
    monkeypatch.setattr(examination, "_ON_THE_CARDS", trials)
    diagnosis = examine(Settings(data_dir=tmp_path, broker=None), 600)
    crash, _, last, apart, folder, _ = diagnosis.steps
    assert (diagnosis.first_broken, crash.remedy, "Segmentation fault" in crash.detail) == ("crash", "Mend it.", True)
    assert (last.status, last.detail) == ("blocked", "Not tried, since crash is broken.")
    assert (apart.status, apart.detail[:11], folder.status) == ("broken", "ValueError:", "ok")
