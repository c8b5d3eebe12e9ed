"""Steps of a video: their boundaries, their titles, and mining them from subtitles."""
