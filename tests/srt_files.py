"""Subtitles to put beside a test's video."""


def srt(cues):
    """Formats (start, end, text) cues as SubRip. Times are in seconds, under a minute."""
    blocks = []
    for number, (start, end, text) in enumerate(cues, 1):
        blocks.append(f"{number}\n0:00:{start:06.3f} --> 0:00:{end:06.3f}\n{text}\n\n")
    return "".join(blocks)
