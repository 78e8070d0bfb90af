"""The status page, in Chromium."""

import re

import pytest

from support import block_streams, wait_until
from support.features.tokens import bearer, key_setting, mint

TOPIC = '<img src=x onerror="document.title=1">'
SUBJECT = "</td><script>alert(1)</script>"
pytestmark = [pytest.mark.plain_only, pytest.mark.config(
    {"workers": 1, "liveness.stuck_after": "400ms", "liveness.audit_interval": "50ms",
     "auth.keys": [key_setting()], "auth.public": ["*"]}, admin_http=True)]


class Page:
    def __init__(self, browser, broker):
        self.browser, self.driver, self.run = browser, browser.driver, browser.run
        self.origin = f"http://{broker.endpoints['admin'].text}"

    def open(self, fragment=""):
        self.driver.get("about:blank")
        self.driver.get(f"{self.origin}/{fragment}")

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".map((node) => node.innerText ?? node.textContent)", selector)

    def shows(self, selector, *texts):
        wait_until(lambda: all(text in "\n".join(self.texts(selector)) for text in texts),
                   f"{texts} in {selector}")

    def lists(self, column, expected):
        """Waits until the first lines of the cells in a column are these."""
        def cells():
            return [text.split("\n")[0] for text in self.texts(f"td[data-title='{column}']")]
        wait_until(lambda: cells() == expected, f"{expected} under {column}")

    def find(self, selector):
        return wait_until(lambda: self.driver.find_elements("css selector", selector), selector)[0]

    def follow(self, text):
        """Activates a link with the keyboard."""
        wait_until(lambda: self.driver.find_elements("partial link text", text), text)[0].send_keys("\n")

    def press(self, keys):
        self.driver.switch_to.active_element.send_keys(keys)

    def emulate(self, width=0, scheme=""):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": 844 if width else 0, "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})


@pytest.fixture
def page(browser, broker):
    page = Page(browser, broker)
    yield page
    page.emulate()


def stuck_streams(broker, *subjects, topics=("news",)):
    subscribers = [broker.subscribe(*topics, token=mint(sub=subject)) for subject in subjects]
    ids = [subscriber.stream_id for subscriber in subscribers]
    block_streams(broker, topics[0], len(subjects))
    for stream_id in ids:
        broker.wait_listed("stuck", stream_id)
    return subscribers


def test_users_text_stays_text_in_every_view(broker, page):
    [stuck] = stuck_streams(broker, SUBJECT, topics=[TOPIC])
    assert broker.request("POST", "/api/delete", bearer(mint(sub=SUBJECT)),
                          b'{"topic": "<img src=x>"}').status == 403
    for fragment in ("", "#streams", f"#stream?id={stuck.stream_id}"):
        page.open(fragment)
        page.shows("main", TOPIC, SUBJECT, "not_reading")
        assert page.texts("main img, main script") == []
    for fragment, text in {"#topics": TOPIC, "#refusals": SUBJECT,
                           "#streams?search=<img src=y>": "Nothing matches “<img src=y>”"}.items():
        page.open(fragment)
        page.shows("main", text)
        assert page.texts("main img, main script") == []
    assert page.run("return performance.getEntriesByType('resource')"
                    ".every((entry) => entry.name.startsWith(arguments[0]))", page.origin)


def test_characters_that_hide_or_reverse_text_are_shown_as_escapes(broker, page):
    broker.subscribe("a", token=mint(["a"], sub="\x1b\u202enimda"))
    page.open("#streams")
    page.shows("main", r"\x1b\u202enimda")


def test_selecting_a_command_does_not_stop_the_updates(broker, page):
    first, second, third = stuck_streams(broker, "a", "b", "c")
    page.open("#streams?show=stuck&sort=subject")
    page.lists("Subject", ["a", "b", "c"])
    page.find("tbody tr:nth-child(2) .command").click()
    command = f"ssectl close {second.stream_id}"
    assert page.run("return getSelection().toString()") == command

    first.reset()
    page.lists("Subject", ["b", "c"])
    page.run("location.hash += '&reverse=1'")
    page.lists("Subject", ["c", "b"])
    assert page.run("return getSelection().toString()") == command
    second.reset()
    page.lists("Subject", ["c"])

    page.find("#pause").click()
    page.shows("#notices", "paused")
    third.reset()
    page.find("#pause").click()
    page.shows("main", "No stream is stuck")


def test_each_cause_has_ssectls_advice_and_closing_is_offered_only_where_it_helps(broker, page):
    def has_ssectls_advice(command, cause):
        page.shows(".advice", cause)
        advice = "".join(page.texts(f"#advice-{cause} p")[1:2])
        return len(advice) > 40 and advice in " ".join(broker.ssectl(command).stdout.split())

    broker.expect_leaks = True
    [stuck] = stuck_streams(broker, "ada")
    page.open()
    # For a moment, a busy machine can make the cause worker_stalled.
    wait_until(lambda: has_ssectls_advice("stuck", "not_reading"))
    page.shows("#stuck-streams", f"ssectl close {stuck.stream_id}")
    page.shows("[data-state=blocked] .count", "1")
    assert broker.subscribe("other").stream_id

    [worker] = broker.worker_pids()
    with broker.paused(worker):
        stuck.reset()
        page.shows("#leaked-streams tbody", "socket_gone", stuck.stream_id)
        page.shows("#stuck-streams tbody", "worker_stalled", f"Check worker {worker}")
        page.shows("#notices", "stalled")
        assert has_ssectls_advice("stuck", "worker_stalled")
        assert has_ssectls_advice("leaked", "socket_gone")
        assert "ssectl close" not in page.texts("main")[0] + broker.ssectl("stuck").stdout
    page.shows("#reasons h2", "1 since the start")


def test_long_subjects_and_topics_fit_a_phone_and_a_desktop(broker, page):
    subject, topics = "s" * 1000, [f"{number}/{'t' * 200}" for number in range(4)]
    [stuck] = stuck_streams(broker, subject, topics=topics)
    page.open()
    for width in (1280, 390):
        page.emulate(width)
        for fragment, text in {"#topics": topics[0], f"#stream?id={stuck.stream_id}": topics[3],
                               "#overview": "and 2 more", "#streams?show=stuck": "1 of 1"}.items():
            page.run("location.hash = arguments[0]", fragment)
            page.shows("main", text)
            assert page.run("return document.documentElement.scrollWidth") <= width, fragment
        assert page.find("tbody tr").size["height"] < 250

    assert topics[3] not in page.texts("tbody")[0]
    page.find("summary").send_keys("\n")
    age = page.texts("td[data-title=Age]")
    wait_until(lambda: page.texts("td[data-title=Age]") != age, "an update")
    assert topics[3] in page.texts("tbody")[0]

    backgrounds = set()
    for scheme in ("dark", "light"):
        page.emulate(scheme=scheme)
        backgrounds.add(page.run("return getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_one_event_every_two_seconds_is_a_steady_rate_of_a_half(page):
    page.open()
    shown = page.run("""return (async () => {
        const [{ addSample }, { rounded }] =
          await Promise.all([import("./samples.js"), import("./format.js")]);
        const shown = new Set();
        let samples = [];
        // Polls come late by varying amounts, so some events count in the next second.
        for (let poll = 0; poll < 200; poll++) {
          const time = 970 + 1000 * poll + (poll * poll * 37) % 61;
          const events = { published: Math.floor(time / 2000), delivered: 0 };
          samples = addSample(samples, { uptime_ms: time, events, streams: {} });
          if (poll >= 20) shown.add(rounded(samples.at(-1).values.published));
        }
        return [...shown];
    })()""")
    assert shown == ["0.5"]


def test_an_unreachable_broker_is_reported_with_the_time_of_the_last_contact(broker, page):
    page.open()
    page.shows("#health", "Healthy")
    page.shows("#live", "0")
    page.driver.execute_cdp_cmd("Network.enable", {})
    try:
        page.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["*/stuck.json*"]})
        page.shows("#notices", "This view is out of date")
    finally:
        page.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
        page.driver.execute_cdp_cmd("Network.disable", {})
    broker.stop()
    page.shows("#health", "Unreachable")
    [notice] = page.texts("#notices")
    assert re.search(r"does not answer. The last contact was at .*\d\d:\d\d:\d\d", notice)
    assert "fetch" not in page.texts("body")[0] and page.texts("#live b") == ["0"]
    broker.start()
    page.shows("#health", "Healthy")
    wait_until(lambda: page.texts("#notices") == [""], "the notice to go")


def test_streams_are_found_with_the_keyboard_and_links_can_be_shared(broker, page):
    # Closing a socket that holds an unread heartbeat would reset it, which is another end reason.
    broker.reload({"liveness.heartbeat": "5m"})
    names = [f"user-{number:03}" for number in range(110)]
    # In reverse, so that the sorted list differs from the one that the page shows first.
    subscribers = {name: broker.subscribe("news", token=mint(sub=name)) for name in reversed(names)}
    broker.wait_live(110)
    page.open()
    page.follow("Streams")
    page.shows("#pager", "50 of 110 streams")
    page.follow("Subject")
    page.lists("Subject", names[:50])
    for link, expected in [("Next", names[50:100]), ("Next", names[100:]), ("Previous", names[50:100])]:
        page.follow(link)
        page.lists("Subject", expected)
    page.open(page.run("return location.hash"))
    page.lists("Subject", names[50:100])

    page.press("/")
    page.press("ER-07")
    page.lists("Subject", names[70:80])
    page.press("7")
    page.lists("Subject", ["user-077"])
    page.follow(subscribers["user-077"].stream_id)
    page.shows(".facts", "user-077", "news", "no cursor")
    subscribers["user-077"].close()
    page.shows(".facts", "client_closed: the client closed the connection")

    page.driver.back()
    page.shows("main", "Nothing matches “ER-077”")
    assert page.find("#search").get_property("value") == "ER-077"
    page.follow("Ended")
    page.lists("Subject", ["user-077"])
    page.driver.back()
    page.driver.back()
    page.lists("Subject", names[50:77] + names[78:101])
    assert page.find("#search").get_property("value") == ""


def test_topics_publishers_and_refusals_are_searched_sorted_and_paged(broker, page):
    topics = [f"t/{number:02}" for number in range(60)]
    broker.admin.publish_all((topic, "x") for topic in [*topics, "t/55", "t/55", "t/07"])
    page.open("#topics")
    page.follow("Next")
    page.lists("Topic", topics[50:])
    page.follow("Retained")
    page.shows("#pager", "1–50 of 60")
    assert page.texts("td[data-title=Topic]")[:2] == ["t/55", "t/07"]
    page.find("#search").send_keys("/07")
    page.lists("Topic", ["t/07"])

    for topic in topics:
        broker.request("POST", f"/events?topic={topic}", bearer(mint(sub=f"for-{topic}")), b"x")
    page.follow("Refusals")
    page.shows("#pager", "1–50 of 60")
    page.follow("Subject")
    page.lists("Subject", [f"for-{topic}" for topic in topics[:50]])
    page.follow("Next")
    page.lists("Subject", [f"for-{topic}" for topic in topics[50:]])
    page.find("#search").send_keys("FOR-T/07")
    page.lists("Answer", ["403 forbidden"])

    def publishers():
        """Publishes again each time, because a publisher is listed only while it is active."""
        for subject in ("blog", "shop-a", "shop-b", "shop-b", "shop-b"):
            broker.request("POST", "/events?topic=a", bearer(mint([], ["a"], sub=subject)), b"x")
        return page.texts("td[data-title=Subject]")

    page.open("#publishers?search=shop")
    wait_until(lambda: publishers() == ["shop-b", "shop-a"], "the busiest first")
    page.follow("Subject")
    wait_until(lambda: publishers() == ["shop-a", "shop-b"], "the order of subjects")


def test_empty_lists_and_bad_links_say_what_is_wrong(page):
    page.open()
    for fragment, text in {
        "#streams": "No stream is open", "#topics": "No topic has", "#publishers": "Nobody has",
        "#refusals": "No request has", "#stream?id=1.2.3": "no record of stream 1.2.3",
        "#streams?sort=size": '"sort" must be one of', "#nowhere": "Live streams",
    }.items():
        page.run("location.hash = arguments[0]", fragment)
        page.shows("main", text)
    page.shows("#health", "Healthy")
