import http.client
import threading

import pytest
from playwright.sync_api import expect

from study.live.observer import Observer
from study.live.server import Server
from study.store.events import Finished, Outcome, Printed, Scored
from tests.live.by_hand import one_run
from tests.support import inline, write


@pytest.fixture
def watch(project):
    with Server(Observer("results/study")) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def fetch(server, path, host="localhost:1234"):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request("GET", path, headers={"Host": host})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_the_page_follows_a_study_from_before_its_start(watch, browser):
    page, errors = browser.new_page(viewport={"width": 390, "height": 800}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: errors.append(happened))
    page.goto(f"http://127.0.0.1:{watch.server_port}/")
    expect(page.locator("#status")).to_contain_text("No study has started")
    with one_run() as (_, run, send):
        epochs = [{"epoch": epoch, "dev_accuracy": score} for epoch, score in [(1, 0.2), (2, 0.6), (3, 0.4)]]
        send(Scored(run, epochs), Printed(run, "<script>alert(1)</script>\n"))
        expect(page.locator("polyline")).to_have_attribute(
            "points", "0.0,100.0 50.0,0.0 100.0,50.0", timeout=60_000
        )
        expect(page.locator(".card pre")).to_have_text("<script>alert(1)</script>")
        assert fetch(watch, f"/logs/{run}") == (200, "<script>alert(1)</script>\n")
        send(
            Finished(
                run, Outcome(best_epoch=2, scores={"dev": {"accuracy": 0.6}, "test": {"accuracy": 0.123}})
            )
        )
        expect(page.locator("#gains")).to_contain_text("0.123", timeout=60_000)
    assert not errors and page.evaluate("document.documentElement.scrollWidth") == 390
    page.close()


def test_it_serves_the_study_to_this_machine_and_nothing_else(watch):
    record = inline("variants={full: {}}", "seeds=1").tables.runs["run_id"][0]
    write("results/study/private.txt", "private")
    assert watch.server_address[0] == "127.0.0.1"
    assert "Findings" in fetch(watch, "/report/index.html")[1]
    assert fetch(watch, "/report/tables/gains.csv")[1].count("full") == 1
    assert "done after" in fetch(watch, f"/logs/{record.partition('-')[0]}")[1]
    for path in [
        "/private.txt",
        "/report/../../../job.py",
        "/report/%2e%2e/index.html",
        "/logs/..",
        "/logs/0",
    ]:
        assert fetch(watch, path)[0] == 404
    for host in ["example.test", "localhost.example.test", "127.0.0.1.example.test:80", ""]:
        assert fetch(watch, "/", host)[0] == 403
