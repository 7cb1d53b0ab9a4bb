//! Tests `--plan-only`, which neither locks nor stores anything.

use rustix::process::Signal;

use super::team::{Team, eks, pods, wait_until};

#[test]
#[ignore = "needs tofu"]
fn a_plan_covers_missing_bases_and_leaves_the_store_as_it_was() {
    let team = Team::local().with_pods_on_eks();
    let planned = |arguments: &str| {
        let before = team.stored();
        let plan = team.run(&format!("{arguments} --plan-only")).ok();
        assert_eq!((team.stored(), team.journal(), team.leftovers()), (before, String::new(), String::new()));
        plan
    };
    assert!(planned("spawn pods ann --var size=2 --cost-tags").contains("2 to add"));
    team.run("spawn pods ann").ok();
    team.journal();
    assert!(planned("spawn pods bob").contains("1 to add"));
    assert!(planned("refresh eks default --var size=2 --ttl 0s").contains("must be replaced"));
    team.run("spawn pods bob --var size=2 --plan-only").refused(&["would change its base eks/default"]);
}

#[test]
#[ignore = "needs tofu"]
fn a_plan_needs_no_lock_and_an_interrupt_leaves_nothing() {
    let team = Team::local().with_pods_on_eks();
    team.run("spawn eks").ok();
    let mut spawn = team.start_held("spawn pods ann", "pods-ann");
    let beside = team.run("refresh pods ann --plan-only");
    assert!(beside.stderr.contains("an apply of pods/ann has not finished"), "{beside}");
    beside.ok();
    team.clear("hold-pods-ann");
    spawn.finish().ok();

    // Reading a pipe holds the plan until the test has sent its signal.
    let pipe = team.sandbox.path("../world/pipe");
    team.sandbox.write("../world/pipe", "");
    team.publish(&[
        ("eks", &[], &eks()),
        ("pods", &["eks"], &format!("{}variable pipe {{}}\noutput o {{ value = file(var.pipe) }}", pods())),
    ]);
    team.sandbox.sh("rm ../world/pipe; mkfifo ../world/pipe");
    let before = team.stored();
    let mut plan = team.start(&format!("refresh pods ann --plan-only --var pipe={}", pipe.display()));
    let mut writer = None;
    let open = || {
        rustix::fs::open(
            &pipe,
            rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK,
            rustix::fs::Mode::empty(),
        )
    };
    wait_until(|| open().map(|opened| writer = Some(opened)).is_ok(), || plan.log());
    plan.signal_group(Signal::INT);
    std::fs::remove_file(&pipe).unwrap();
    drop(writer);
    plan.finish().refused(&["interrupted"]);
    assert_eq!((team.stored(), team.leftovers()), (before, String::new()));
}
