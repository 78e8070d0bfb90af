"""What a broker's history holds: its topics, and its segment files."""


def topics(broker, **filters):
    return {row["topic"]: (row["events"], row["finished"])
            for row in broker.admin.listing("topics", **filters)}


def segments(broker):
    return list(broker.history_dir.glob("*.log"))
