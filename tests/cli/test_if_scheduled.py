from tests.support.world import DAY


def test_a_policy_paused_with_manual_is_left_out_even_when_named(world):
    keys = 'max_age = "1d"\nmin_keep = 0'
    world.config(f'[policy.on]\nroot = "@/on"\nschedule = "@daily"\n{keys}\n[policy.off]\nroot = "@/off"\n{keys}')
    world.file("on/old", 2 * DAY)
    world.file("off/old", 2 * DAY)
    assert world.run("--execute", "--if-scheduled", "-p", "off").out == ""
    world.run("--execute", "--if-scheduled")
    assert (world.names("on"), world.names("off")) == ([], ["old"])
