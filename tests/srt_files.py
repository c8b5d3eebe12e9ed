"""Subtitles to put beside a test's video."""


def clock(seconds):
    return f"0:{int(seconds // 60):02}:{seconds % 60:06.3f}"


def srt(cues):
    """Formats (start, end, text) cues as SubRip. Times are in seconds, under an hour."""
    blocks = []
    for number, (start, end, text) in enumerate(cues, 1):
        blocks.append(f"{number}\n{clock(start)} --> {clock(end)}\n{text}\n\n")
    return "".join(blocks)
