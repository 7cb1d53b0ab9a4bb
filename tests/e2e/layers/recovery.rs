//! Tests that an apply which fails, is interrupted or is killed keeps its state.

use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, kill_process_group};

use super::team::{Team, eks, resource, wait_until};

/// Two resources, of which `web` is created last and destroyed first.
fn with_two_step_pods(team: Team) -> Team {
    let pods = resource("pods", "disk", "terraform_data.eks.id")
        + &resource("pods", "web", "terraform_data.disk.id");
    team.publish(&[("eks", &[], &eks()), ("pods", &["eks"], &pods)]);
    team
}

#[test]
#[ignore = "needs tofu and minio"]
fn a_failed_spawn_or_kill_keeps_its_progress() {
    let team = with_two_step_pods(Team::shared());
    team.set("fail-web-ann");
    team.run("spawn pods ann").refused(&["pods/ann is faulty", "`terrace layer refresh pods ann`"]);
    assert_eq!(team.instances(), "eks/default, pods/ann faulty");
    team.clear("fail-web-ann");
    team.run_as("bob", "refresh pods ann").ok();
    assert_eq!(team.journal(), "+eks-default +disk-ann +web-ann");

    team.set("fail-disk-ann");
    team.run("kill pods ann").refused(&["pods/ann is faulty"]);
    team.clear("fail-disk-ann");
    team.run_as("bob", "kill pods ann").ok();
    assert_eq!(team.journal(), "-web-ann -disk-ann");
    assert_eq!(team.instances(), "eks/default");
}

#[test]
#[ignore = "needs tofu"]
fn an_interrupt_reaches_terraform_once_and_the_state_is_stored() {
    let team = with_two_step_pods(Team::local());
    for (id, signal, whole_group) in [("tty", Signal::INT, true), ("ci", Signal::TERM, false)] {
        let mut job = team.start_held(&format!("spawn pods {id}"), &format!("web-{id}"));
        if whole_group {
            job.signal_group(signal)
        } else {
            job.signal(signal)
        }
        let output = job.finish().refused(&["interrupted", "Interrupt received", "is faulty"]);
        assert!(!output.stdout.contains("Two interrupts"), "{output}");
        team.clear(&format!("hold-web-{id}"));
        team.journal();
        team.run(&format!("kill pods {id}")).ok();
        assert!(team.journal().ends_with(&format!("-disk-{id}")));
    }
}

#[test]
#[ignore = "needs tofu"]
fn the_state_is_stored_when_the_reader_of_the_output_goes_away() {
    let team = with_two_step_pods(Team::local());
    team.run("spawn eks").ok();
    for (id, signal) in [("head", None), ("tee", Some(Signal::INT)), ("ssh", Some(Signal::HUP))] {
        team.set(&format!("hold-web-{id}"));
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = team.command(&format!("spawn pods {id} --auto-approve"));
        let mut spawn =
            command.process_group(0).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        wait_until(
            || team.sandbox.exists(&format!("../world/held-web-{id}")),
            || format!("{id} is not held"),
        );
        drop(reader);
        if let Some(signal) = signal {
            kill_process_group(Pid::from_child(&spawn), signal).unwrap();
        }
        team.clear(&format!("hold-web-{id}"));
        spawn.wait().unwrap();
        team.run(&format!("kill pods {id}")).ok();
        assert!(team.journal().ends_with(&format!("-disk-{id}")), "{id}");
    }
}

#[test]
#[ignore = "needs tofu and minio"]
fn terraform_finishes_when_terrace_is_killed_and_its_state_is_recovered() {
    let team = with_two_step_pods(Team::shared());
    let mut job = team.start_held("spawn pods ann", "web-ann");
    job.signal(Signal::KILL);
    assert_eq!(job.finish().code, None);
    team.run("unlock pods ann").refused(&["still running"]);

    team.clear("hold-web-ann");
    wait_until(|| team.instances() == "eks/default, pods/ann faulty", || job.log());
    team.run("refresh pods ann").refused(&["locked by ann@", "has ended", "`terrace layer unlock pods ann`"]);
    team.run("unlock pods ann").ok();
    team.run_as("bob", "refresh pods ann").ok();
    team.run_as("bob", "kill pods ann").ok();
    assert_eq!(team.journal(), "+eks-default +disk-ann +web-ann -web-ann -disk-ann");
    assert_eq!(team.leftovers(), "");
}

#[test]
#[ignore = "needs tofu and minio"]
fn another_machine_takes_over_from_the_last_upload_when_everything_is_killed() {
    let team = Team::shared();
    // OpenTofu writes its state only when a resource finishes at least 20 seconds after the last write.
    let slow = "resource terraform_data slow {\n depends_on = [terraform_data.disk]\n \
        provisioner local-exec { command = \"sleep 21\" }\n}\n";
    let web = resource("pods", "web", "terraform_data.slow.id");
    team.publish(&[("eks", &[], &eks()), ("pods", &["eks"], &(resource("pods", "disk", "") + slow + &web))]);
    let mut job = team.start_held("spawn pods ann", "web-ann");
    let store = team.minio.as_ref().map_or(team.sandbox.path("../store"), |minio| minio.bucket_dir());
    let is_uploaded =
        || team.sandbox.attempt(&format!("grep -rq '\"name\": *\"slow\"' {store:?}")).code == Some(0);
    wait_until(is_uploaded, || job.log());
    job.signal_group(Signal::KILL);
    job.finish();
    team.clear("hold-web-ann");

    team.run_as("bob", "kill pods ann").refused(&["locked by ann@"]);
    let unlocked = team.run_as("bob", "unlock pods ann");
    assert!(unlocked.stderr.contains("left its state in $SANDBOX/home/.local/state/terrace"), "{unlocked}");
    assert_eq!(team.instances(), "eks/default, pods/ann faulty");
    team.run_as("bob", "refresh pods ann").ok();
    team.run_as("bob", "kill pods ann").ok();
    assert_eq!(team.journal(), "+eks-default +disk-ann +web-ann -web-ann -disk-ann");
}

#[test]
#[ignore = "needs tofu"]
fn an_instance_can_be_killed_when_terraform_died_before_writing_anything() {
    let team = Team::local().with_pods_on_eks();
    let mut job = team.start_held("spawn pods ann", "pods-ann");
    job.signal_group(Signal::KILL);
    job.finish();
    wait_until(|| team.instances() == "eks/default, pods/ann faulty", || job.log());
    team.run("unlock pods ann").ok();
    team.run("kill pods ann").ok();
    assert_eq!((team.journal().as_str(), team.instances().as_str()), ("+eks-default", "eks/default"));
}

#[cfg(feature = "cloud-storage")]
#[test]
#[ignore = "needs tofu and minio"]
fn state_that_cannot_be_uploaded_stays_on_disk() {
    let mut team = Team::shared().with_pods_on_eks();
    let mut job = team.start_held("spawn pods ann", "pods-ann");
    team.minio.as_mut().unwrap().stop();
    team.clear("hold-pods-ann");
    let output = job.finish().refused(&["cannot store the state of pods/ann", "unlock pods ann"]);
    let named = output.stdout.split_whitespace().find(|word| word.ends_with("terraform.tfstate")).unwrap();
    assert!(team.sandbox.read(named).contains("pods-ann"));

    team.minio.as_mut().unwrap().resume();
    team.run_as("bob", "refresh pods ann").refused(&["locked by ann@"]);
    team.run("unlock pods ann").ok();
    team.run_as("bob", "kill pods ann").ok();
    assert_eq!(team.journal(), "+eks-default +pods-ann -pods-ann");
}
