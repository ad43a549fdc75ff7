"""What people do in the console. Each `check_` function is a check of the suite."""

import sys
from urllib.parse import quote

from confluent_kafka import TopicPartition
from playwright.sync_api import Page, expect

from suites.console.stage import browser, cluster

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'&amp;"


def press(page: Page, label: str, within: str = "dialog[open]") -> None:
    page.locator(within).get_by_role("button", name=label, exact=True).click()


def check_a_record_goes_from_the_form_to_the_tail() -> None:
    with cluster() as kafka, browser(kafka) as page:
        page.goto("/")
        page.get_by_role("link", name="Topics").click()
        press(page, "New topic", "main")
        page.get_by_label("Name").fill("orders")
        page.get_by_label("Partitions").fill("3")
        press(page, "Create")
        page.get_by_role("link", name="Records", exact=True).click()
        page.get_by_role("link", name="Live tail").click()
        expect(page.get_by_text("Waiting for records")).to_be_visible()

        press(page, "Write a record", "main")
        page.locator("#write").get_by_label("Key", exact=True).fill("k1")
        page.locator("#write textarea:visible").first.fill('{"z":1,"a":[true]}')
        page.get_by_label("Headers, one").fill("trace = a=b\n")
        press(page, "Write")
        expect(page.locator("#toast")).to_contain_text("at offset 0")
        expect(page.locator(".record summary .key")).to_have_text(["k1"])

        producer = kafka.producer()
        producer.produce("orders", b"\x00\xff", "k2")
        producer.flush()
        expect(page.locator(".record summary .key")).to_have_text(["k2", "k1"])
        expect(page.locator(".record summary .value").first).to_have_text("00 ff")

        page.locator(".record summary").last.click()
        page.get_by_role("link", name="Link to this record").click()
        expect(page.locator("#record")).to_be_visible()
        assert page.locator("pre.value").inner_text() == '{\n  "z": 1,\n  "a": [\n    true\n  ]\n}'
        expect(page.locator(".headers code")).to_have_text(["trace", "a=b"])


def check_a_record_is_written_as_a_schema_and_leads_to_its_versions() -> None:
    fields = [{"name": "id", "type": "long"}]
    note = {"name": "note", "type": "string", "default": MARKUP}
    with cluster("--registry --topic orders") as kafka, browser(kafka) as page:
        for version in (fields, [*fields, note]):
            kafka.register("orders-value", {"type": "record", "name": "Order", "fields": version})
        page.goto("/console/topics/orders/records")
        press(page, "Write a record", "main")
        page.get_by_label("Value as JSON").fill('{"id": "one"}')
        press(page, "Write")
        expect(page.locator("#write .error")).to_contain_text("id")
        page.get_by_label("Value as JSON").fill('{"id": 9007199254740993, "note": "thé"}')
        press(page, "Write")
        value = page.locator(".record summary .value")
        expect(value).to_have_text('{"id": 9007199254740993, "note": "thé"}')

        page.get_by_role("link", name="Raw").click()
        expect(value).to_contain_text("00 00 00 00 02")
        page.get_by_role("link", name="Decoded").click()
        expect(value).to_contain_text("note")
        value.click()
        page.get_by_role("link", name="Avro, id 2").click()
        page.get_by_role("link", name="orders-value").click()
        page.get_by_role("link", name="Compare with 1").click()
        expect(page.locator(".difference .good")).to_have_count(5)
        expect(page.locator(".difference")).to_contain_text("<script>alert(2)</script>")
        expect(page.locator("main img, main script")).to_have_count(0)


def check_a_rebalance_shows_its_cause_and_its_idle_member() -> None:
    with cluster("--topic orders:2") as kafka, browser(kafka) as page:
        owners, causes = page.locator(".member"), page.locator(".timeline li")
        page.goto("/console/group?id=billing")
        expect(page.get_by_text("Not found")).to_be_visible()
        with kafka.member("billing", "ann", "orders"):
            expect(owners.locator(".tile b")).to_have_text(["0", "1"])
            with kafka.member("billing", "bob", "orders"):
                expect(owners.filter(has_text="bob").locator(".tile")).to_have_count(1)
                with kafka.member("billing", "cy", "orders"):
                    expect(owners.filter(has=page.locator(".idle"))).to_have_count(1)
                    expect(causes.filter(has_text='"cy-').first).to_contain_text("joined")
                    expect(page.locator("#findings")).to_contain_text("idle-consumers")
                expect(causes.filter(has_text='"cy-').first).to_contain_text("left")
                expect(page.locator(".idle")).to_have_count(0)


def check_offsets_are_reset_once_the_members_have_gone() -> None:
    with cluster("--topic orders") as kafka, browser(kafka) as page:
        kafka.write("orders", *[{"value": "v"}] * 5)
        figures = page.locator("#offsets td.number")
        with kafka.member("billing", "ann", "orders"):
            page.goto("/console/group?id=billing")
            expect(figures).to_have_text(["5", "5", "0"])
            press(page, "Reset offsets", "main")
            page.get_by_label("Move to").select_option("offset")
            page.locator("#reset [name=offset]").fill("2")
            press(page, "Reset")
            expect(page.locator("#reset .error")).to_contain_text("has members")
        kafka.call("/v1/wait/groups/billing?members=0")
        press(page, "Reset")
        expect(figures).to_have_text(["2", "5", "3"])
        committed = kafka.consumer("billing", "bob").committed([TopicPartition("orders", 0)])
        assert committed[0].offset == 2


def check_a_leader_crashes_and_comes_back() -> None:
    options = "--brokers 3 --topic orders:1:3 --set replica.lag.time.max.ms=1000"
    with cluster(options) as kafka, browser(kafka) as page:
        old = kafka.call("/v1/topics/orders")["partitions"][0]["leader"]
        cell, card = page.locator(f"td[data-broker='{old}']"), f"#broker-{old}"
        page.goto("/console/faults")
        expect(cell).to_contain_text("Leader")
        press(page, "Crash", card)
        expect(cell).to_have_text("Down")
        new = kafka.call("/v1/topics/orders")["partitions"][0]["leader"]
        expect(page.locator(f"td[data-broker='{new}']")).to_contain_text("Leader")
        press(page, "Start", card)
        expect(cell).to_contain_text("In sync")
        press(page, "Stall", card)
        expect(page.locator(card)).to_contain_text("Stalled")
        kafka.write("orders", {"value": "v"})
        expect(cell).to_have_text("Out of sync1 behind")
        press(page, "Resume", card)
        cell.get_by_role("button", name="Make leader").click()
        expect(cell).to_have_text("Leaderends at 1")


def check_a_fault_from_the_form_strikes_a_client() -> None:
    with cluster("--topic orders") as kafka, browser(kafka) as page:
        page.goto("/console/faults")
        press(page, "Add a fault", "main")
        page.locator("[name=error]").fill("MESSAGE_TO_LARGE")
        press(page, "Add")
        expect(page.locator("#add-fault .error")).to_contain_text("did you mean MESSAGE_TOO_LARGE")
        page.locator("[name=error]").fill("INVALID_RECORD")
        press(page, "Add")
        expect(page.locator("#faults td.number")).to_have_text("0")
        producer, errors = kafka.producer(), []
        producer.produce("orders", "v", on_delivery=lambda error, _: errors.append(error.name()))
        producer.flush()
        assert errors == ["INVALID_RECORD"]
        expect(page.locator("#faults td.number")).to_have_text("Spent 1")
        press(page, "Clear", "#faults")
        expect(page.locator("#faults tr")).to_have_count(0)


def check_markup_stays_text() -> None:
    with cluster("--topic orders") as kafka, browser(kafka) as page:
        headers = [{"key": MARKUP, "value": MARKUP}]
        kafka.write("orders", {"key": MARKUP, "value": MARKUP, "headers": headers})
        kafka.write("orders", {"value": {"<img src=x>": "</code><img src=x>"}})
        kafka.call("/v1/faults", {"client_id": f"{MARKUP}!", "disconnect": True})
        with kafka.member(MARKUP, MARKUP, "orders"), kafka.member(MARKUP, MARKUP, "orders"):
            for path, places in {
                "/topics/orders/records/0/0": ["pre.key", "pre.value", "dt", "dd"],
                "/topics/orders/records?tail=true": ["summary .key", "summary .value"],
                f"/group?id={quote(MARKUP)}": ["h1", ".owner strong", "#findings a"],
                "/groups": ["tbody th"],
                "": [".legend a", "#findings a"],
                "/faults": ["#faults td"],
            }.items():
                page.goto(f"/console{path}")
                for place in places:
                    expect(page.locator(place).filter(has_text=MARKUP).first).to_be_visible()
                expect(page.locator("main img, main script")).to_have_count(0)
        page.goto(f"/console/topics/orders/records?contains={quote(MARKUP)}")
        expect(page.get_by_role("searchbox")).to_have_value(MARKUP)
        page.goto("/console/topics")
        press(page, "New topic", "main")
        page.get_by_label("Name").fill(MARKUP)
        press(page, "Create")
        expect(page.locator("#create .error")).to_contain_text(MARKUP)


def check_aborted_records_are_marked() -> None:
    with cluster("--topic orders") as kafka, browser(kafka) as page:
        producer = kafka.producer({"transactional.id": "till"})
        producer.init_transactions()
        for end in (producer.commit_transaction, producer.abort_transaction, producer.flush):
            producer.begin_transaction()
            producer.produce("orders", end.__name__)
            producer.flush()
            end()
        page.goto("/console/topics/orders/records?tail=true")
        wanted = ["flushOpen transaction", "abort_transactionAborted", "commit_transaction"]
        expect(page.locator(".record .last")).to_have_text(wanted)
        producer.abort_transaction()
        expect(page.locator(".record.aborted")).to_have_count(2)


def check_a_huge_record_is_cut_short_and_downloads_whole() -> None:
    with cluster("--topic orders") as kafka, browser(kafka) as page:
        value = "é" * 400_000 + "end"
        kafka.write("orders", {"value": value})
        page.goto("/console/topics/orders/records")
        page.locator(".record summary").click()
        expect(page.get_by_text("Cut short at 2 kB")).to_be_visible()
        assert len(page.content()) < 20_000
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the value").click()
        assert download.value.path().read_text() == value
        assert download.value.suggested_filename == "orders-0-0.value"


def check_a_search_of_a_million_records_offers_to_go_on() -> None:
    with cluster("--topic big:4") as kafka, browser(kafka) as page:
        producer = kafka.producer({"queue.buffering.max.messages": 0, "linger.ms": 100})
        for number in range(1_000_000):
            producer.produce("big", "a Needle" if number == 7 else "hay", partition=number % 4)
        producer.flush()
        page.goto("/console/topics/big/records")
        expect(page.locator(".record")).to_have_count(50)
        page.get_by_role("searchbox").fill("needle")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Nothing so far")).to_be_visible()
        while page.get_by_text("and that is all").is_hidden() and not page.locator(".record").all():
            with page.expect_navigation():
                page.get_by_role("link", name="Search further").click()
        expect(page.locator(".record summary .value")).to_have_text(["a Needle"])


def check_ten_thousand_partitions_make_small_pages() -> None:
    with cluster("--topic wide:10000") as kafka, browser(kafka) as page:
        kafka.write("wide", *({"partition": index, "value": "v"} for index in range(0, 10_000, 50)))
        with kafka.member("all", "ann", "wide"):
            kafka.call("/v1/wait/groups/all?members=1&timeout=5m")
            for path in ("", "/topics/wide", "/group?id=all", "/faults", "/topics/wide/records"):
                page.goto(f"/console{path}")
                expect(page.locator("#heading")).to_be_visible()
                assert page.locator("*").count() < 3000, path
        with page.expect_navigation():
            page.get_by_role("link", name="Older").click()
        expect(page.locator(".pager")).to_contain_text("50 records, with 100 to go")


def check_the_keys_reach_a_config_and_delete_a_topic() -> None:
    with cluster("--topic orders --topic payments") as kafka, browser(kafka) as page:
        page.goto("/console")
        with page.expect_navigation():
            page.keyboard.press("2")
        page.keyboard.type("/pay")
        expect(page.locator("tbody th")).to_have_text(["payments"])
        assert page.url.endswith("/topics?filter=pay")
        for key in ("Escape", "j", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("h1")).to_have_text("payments")
        page.keyboard.press("t")
        page.goto("/console/topics/payments/configs")
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        page.keyboard.type("nretention.ms=60000")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("tbody tr").first).to_contain_text("retention.ms60000This topic")
        press(page, "Reset", "tbody")
        expect(page.get_by_text("This topic", exact=True)).to_have_count(0)
        page.goto("/console/topics/payments")
        press(page, "Delete", "#heading")
        press(page, "Delete the topic")
        expect(page.locator("tbody th")).to_have_text(["orders"])


def check_the_token_is_asked_for_and_stays_out_of_urls() -> None:
    with cluster("--topic orders", token="sesame") as kafka, browser(kafka) as page:
        urls: list[str] = []
        page.on("request", lambda request: urls.append(request.url))
        page.goto("/console/topics")
        page.get_by_label("Token").fill("sesamé")
        press(page, "Sign in", "main")
        expect(page.locator(".error")).to_contain_text("not this cluster's token")
        page.get_by_label("Token").fill("sesame")
        press(page, "Sign in", "main")
        page.get_by_role("link", name="orders").click()
        page.get_by_role("link", name="Records", exact=True).click()
        press(page, "Write a record", "main")
        press(page, "Write")
        page.locator(".record summary").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download it all as JSON").click()
        assert '"value":""' in download.value.path().read_text()
        assert not [url for url in urls if "sesam" in url] and not page.context.cookies()


def check_the_printed_link_signs_in_to_a_secured_cluster() -> None:
    with cluster("--topic orders --sasl-user ann:secret") as kafka, browser(kafka) as page:
        for first_page in ("about:blank", "/console"):
            page.goto(first_page)
            page.goto(kafka.console_link)
            expect(page).to_have_url(f"{kafka.url}/console")
            page.get_by_role("link", name="Topics").first.click()
            expect(page.locator("tbody th")).to_have_text(["orders"])
            page.evaluate("sessionStorage.clear()")


def check_a_page_says_when_ottla_has_gone() -> None:
    with cluster() as kafka, browser(kafka) as page:
        page.goto("/console")
        expect(page.locator("#offline")).to_be_hidden()
        kafka.process.terminate()
        expect(page.locator("#offline")).to_be_visible()


if __name__ == "__main__":
    globals()[f"check_{sys.argv[1]}"]()
