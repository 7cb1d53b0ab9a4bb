//! Tests the refresh of a base that others sit on.

use rustix::process::Signal;

use super::team::{Team, eks, pods, resource};

/// Ann's job sits on the pods `ann`. Bob has pods of his own, with an image of his own.
fn with_three_dependants(team: Team) -> Team {
    let pods = pods() + "variable image { default = \"stock\" }\noutput image { value = var.image }\n";
    let job = resource("job", "job", "terraform_data.pods.id");
    team.publish(&[("eks", &[], &eks()), ("pods", &["eks"], &pods), ("job", &["pods"], &job)]);
    team.run("spawn job ann --base pods=ann").ok();
    team.sandbox.write("../bob/terraform.tfvars", "image = \"bobs\"");
    team.run_as("bob", "spawn pods bob --ttl 1d").ok();
    team.journal();
    team
}

#[test]
#[ignore = "needs tofu and minio"]
fn dependants_are_named_before_the_question_and_follow_in_order_with_their_own_variables() {
    let team = with_three_dependants(Team::shared());
    let declined = team.answering("refresh eks default --var size=2", "no\n").refused(&["--cascade"]);
    let before_asking = declined.stderr.split("Apply this plan").next().unwrap();
    for dependant in ["pods/ann of ann", "pods/bob of bob", "job/ann of ann"] {
        assert!(before_asking.contains(dependant), "{declined}");
    }

    let expiries = || team.json("list instances --format json").as_array().unwrap()[2]["expires"].clone();
    let expiry = expiries();
    team.sandbox.write("terraform.tfvars", "image = \"from a file of ann\"");
    let mut refresh = team.command("refresh eks default --var size=2 --ttl never --cascade --auto-approve");
    team.sandbox.capture(refresh.env("TF_VAR_image", "from the environment of ann")).ok();
    assert_eq!(
        team.journal(),
        "-eks-default +eks-default -pods-ann +pods-ann -pods-bob +pods-bob -job-ann +job-ann"
    );
    assert_eq!(team.instances(), "eks/default, pods/ann, pods/bob, job/ann");
    assert_eq!(
        ["ann", "bob"].map(|id| team.json(&format!("output pods {id}"))["image"]["value"].clone()),
        ["stock", "bobs"]
    );
    assert!(expiry.is_string() && expiries() == expiry);
}

#[test]
#[ignore = "needs tofu"]
fn a_failure_a_refusal_or_an_interrupt_holds_back_what_it_must_and_the_same_command_goes_on() {
    let team = with_three_dependants(Team::local());
    let cascade = "refresh eks default --var size=2 --cascade";
    team.answering(cascade, "yes\nno\nno\n")
        .refused(&["refreshed eks/default, but not pods/ann, pods/bob, job/ann"]);
    assert_eq!(team.journal(), "-eks-default +eks-default");

    let mut job = team.start_held(cascade, "pods-ann");
    job.signal_group(Signal::INT);
    job.finish().refused(&["pods/ann is faulty", "but not pods/ann, pods/bob, job/ann"]);
    team.clear("hold-pods-ann");
    assert_eq!(team.journal(), "");

    team.set("fail-pods-ann");
    team.run(cascade).refused(&["pods/ann is faulty", "but not pods/ann, job/ann"]);
    assert_eq!(team.journal(), "-pods-bob +pods-bob");

    team.clear("fail-pods-ann");
    team.run(cascade).ok();
    assert_eq!(team.journal(), "-pods-ann +pods-ann -job-ann +job-ann");
    assert_eq!((&*team.instances(), &*team.leftovers()), ("eks/default, pods/ann, pods/bob, job/ann", ""));
}

#[test]
#[ignore = "needs tofu and minio"]
fn an_instance_that_its_owner_kills_during_a_cascade_stays_dead() {
    let team = with_three_dependants(Team::shared());
    let mut job = team.start_held("refresh eks default --var size=2 --cascade", "pods-ann");
    team.run_as("bob", "kill pods bob").ok();
    team.clear("hold-pods-ann");
    job.finish().ok();
    assert_eq!(team.instances(), "eks/default, pods/ann, job/ann");
}
