"""What a broker's history holds: its topics, and its segment files."""


def topics(broker, **filters):
    return {row["topic"]: (row["events"], row["finished"])
            for row in broker.admin.listing("topics", **filters)}


def segments(broker):
    return list(broker.history_dir.glob("*.log"))


def folder_holds(broker, text, files="*"):
    """Whether any of these files of the history may hold these bytes."""
    try:
        return any(text in path.read_bytes() for path in broker.history_dir.glob(files))
    except FileNotFoundError:  # Its successor may not have been listed.
        return True


def remove_index(broker):
    for path in broker.history_dir.glob("index*"):
        path.unlink()
