# None but nlvl's own: the checkpoint to resume from, and the progress bar.
{}
