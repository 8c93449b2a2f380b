from types import SimpleNamespace

from jetson_completion_core.commands import main
from jetson_completion_core.sensors.messages import Messages


def test_a_node_that_drops_most_frames_is_said_to_and_is_not_compared(tmp_path, capsys):
    def play_slowly(records, _):
        depth = next(each.message for each in records if each.topic.endswith("depth"))
        return [(depth, 900.0)], 1.0

    words = ["demo", "--out", str(tmp_path), *"--seconds 0.5 --width 96 --height 64".split()]
    assert main(words, SimpleNamespace(play=play_slowly, messages=Messages)) == 0
    printed = capsys.readouterr().out
    assert "dropped 4 of 5 frames" in printed and "--no-ros" in printed
    assert "MAE" not in printed and "Stacked" not in printed and not list(tmp_path.glob("*.png"))
