"""What a broker's history holds: its topics, and its segment files."""


def topics(broker, **filters):
    return {row["topic"]: (row["events"], row["finished"])
            for row in broker.admin.listing("topics", **filters)}


def segments(broker):
    return list(broker.history_dir.glob("*.log"))


def segments_holding(broker, data):
    """The broker must be stopped."""
    return [path for path in segments(broker) if data in path.read_bytes()]


def folder_holds(broker, text, files="*"):
    """Whether any of these files of the history may hold these bytes."""
    try:
        return any(text in path.read_bytes() for path in broker.history_dir.glob(files))
    except FileNotFoundError:  # Its successor may not have been listed.
        return True


def damage_event(broker, data):
    """Changes one byte of the stored event that has this data. The broker must be stopped."""
    stored = data.encode()
    [segment] = segments_holding(broker, stored)
    segment.write_bytes(segment.read_bytes().replace(stored, bytes([stored[0] ^ 1]) + stored[1:]))


def remove_index(broker):
    for path in broker.history_dir.glob("index*"):
        path.unlink()
