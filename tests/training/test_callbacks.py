import os
import signal

from training_runs import before_each_step


def test_sigterm_fails_the_run_and_the_same_command_finishes_it(train, shapes, tmp_path):
    def terminate(epoch, batch_number):
        if epoch == 1:
            os.kill(os.getpid(), signal.SIGTERM)

    options = "model=vslbase", "trainer.max_epochs=3"
    handler = signal.getsignal(signal.SIGTERM)
    with before_each_step(terminate):
        stopped = train(shapes, tmp_path, *options)
    assert (stopped.code, stopped.out) == (143, "")
    assert "SIGTERM" in stopped.err
    assert signal.getsignal(signal.SIGTERM) == handler
    assert "Resuming" in train(shapes, tmp_path, *options).err
