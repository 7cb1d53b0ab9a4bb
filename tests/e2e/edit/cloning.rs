//! `terrace clone`

use super::{DEVELOPMENT, example, fingerprint, without_ids};
use crate::analysis::check::{backend, stack};
use crate::sandbox::{STACK, Sandbox, generating};

#[test]
fn a_region_is_added_in_one_step() {
    let repo = example();
    insta::assert_snapshot!(repo.terrace(&format!("-C {DEVELOPMENT} clone eu-west-1 eu-north-1")), @r"
    exit: 0
    --- stdout
    Cloned 2 stack(s) from eu-west-1 to eu-north-1 with success
    Generating code on the new cloned stack(s)
    --- stderr
    stacks/aws/acme-development/eu-north-1/region.tm.hcl has the original's globals: edit them, then run `terrace generate`
    ");
    let [old, new] = ["eu-west-1", "eu-north-1"]
        .map(|region| repo.read(&format!("{DEVELOPMENT}/{region}/dns/stack.tm.hcl")));
    assert_ne!(old, new);
    assert_eq!(without_ids(old), without_ids(new));
    repo.sh("terrace generate --check; terrace check --strict");
}

#[test]
fn the_copy_refers_to_itself() {
    const UUID: &str = "0b9f6a52-7c1e-4d0a-9a55-3f2f1c6e8d11";
    let root = "terramate {\n config {\n experiments = [\"outputs-sharing\"]\n }\n}\n\
        sharing_backend \"tf\" {\n type = terraform\n filename = \"sharing.tf\"\n command = [\"true\"]\n}\n\
        globals {\n fixed = \"net\"\n}\n";
    let inputs: String =
        [("a", "\"net\""), ("b", "global.ids[\"net\"]"), ("c", "\"dns\""), ("d", "global.fixed")]
            .map(|(name, id)| {
                format!("input \"{name}\" {{\n  backend = \"tf\"\n  from_stack_id = {id}\n  value = 1\n}}\n")
            })
            .concat();
    let repo = Sandbox::new(&[
        ("root.tm", root),
        ("dns/stack.tm", &stack("id = \"dns\"")),
        ("eu/ids.tm", "globals {\n  ids = { \"net\" = \"net\" }\n}\n"),
        ("eu/net/stack.tm", &stack("id = \"net\" # kept; name = \"net\"")),
        ("eu/db/stack.tm", &stack(&format!("id = \"{UUID}\""))),
        ("eu/app/stack.tm", &(stack(r#"after = ["/eu/net", "../db", "../../dns"]"#) + &inputs)),
        ("eu/app/main.tf", &format!("locals {{\n  key = \"by-id/{UUID}/state\"\n}}\n")),
    ]);
    repo.terrace("experimental clone eu americas/us").refused(&["still depends on the original"]);
    let output = repo.terrace("experimental clone eu americas/us --allow-stale-paths eu/app/stack.tm");
    insta::assert_snapshot!(without_ids(output), @r#"
    exit: 0
    --- stdout
    Cloned 3 stack(s) from eu to americas/us with success
    Generating code on the new cloned stack(s)
    --- stderr
    warning: this still depends on the original, /eu/net
      --> americas/us/app/stack.tm:21:19
       |
    21 |   from_stack_id = global.fixed
       |                   ^^^^^^^^^^^^
       |
       = note: in stack /americas/us/app
       = hint: it is computed or set outside the copy; make it lead to /americas/us/net
    americas/us/ids.tm has the original's globals: edit them, then run `terrace generate`
    "#);
    insta::assert_snapshot!(without_ids(repo.sh("cd americas/us; cat ids.tm net/stack.tm; grep -E 'after|from' app/stack.tm")), @r#"
    globals {
      ids = { "net" = "ID" }
    }
    stack {
      id = "ID" # kept
      name = "net"
    }
      after = ["/americas/us/net", "../db", "../../../dns"]
      from_stack_id = "ID"
      from_stack_id = global.ids["net"]
      from_stack_id = "dns"
      from_stack_id = global.fixed
    "#);
    let id = |dir: &str| {
        repo.terrace(&format!("-C {dir} experimental eval terramate.stack.id")).ok().trim().to_owned()
    };
    assert!(repo.read("americas/us/app/stack.tm").contains(&id("americas/us/net")));
    assert!(repo.read("americas/us/app/main.tf").contains(&id("americas/us/db")));
    assert_ne!(id("americas/us/db"), UUID);
    assert!(repo.read("eu/app/stack.tm").contains("\"/eu/net\""));
}

#[test]
fn a_sibling_is_that_of_the_new_place_if_it_has_one() {
    let app = stack(r#"after = ["../net", "../db"]"#);
    let repo = Sandbox::new(&[
        ("eu/app/stack.tm", &app),
        ("eu/net/stack.tm", STACK),
        ("eu/db/stack.tm", STACK),
        ("us/net/stack.tm", STACK),
    ]);
    repo.terrace("clone eu/app us/app").ok();
    assert_eq!(repo.read("us/app/stack.tm"), stack(r#"after = ["../net", "../../eu/db"]"#));
}

#[test]
fn state_and_generated_files_stay_behind() {
    let templates = generating("1") + "generate_file \"plain.txt\" {\n  content = \"text\"\n}\n";
    let repo = Sandbox::new(&[
        ("s/stack.tm", STACK),
        ("s/g.tm", &templates),
        ("s/main.tf", &backend("local", "path = \"own-name\"")),
        ("s/child/stack.tm", STACK),
        ("s/skipped/.tmskip", ""),
    ]);
    repo.sh("terrace generate; cd s; mkdir .terraform terraform.tfstate.d; ln -s run.sh link
        touch .terraform/x terraform.tfstate terraform.tfstate.backup terraform.tfstate.d/w own-name run.sh; chmod +x run.sh");
    assert_eq!(
        repo.terrace("clone s s/copy --no-generate --skip-child-stacks").ok(),
        "Cloned 1 stack(s) from s to s/copy with success\n"
    );
    assert_eq!(
        repo.sh("cd s/copy; test -x run.sh; test -L link; find . ! -type d | LC_ALL=C sort | xargs"),
        "./g.tm ./link ./main.tf ./run.sh ./skipped/.tmskip ./stack.tm\n"
    );
}

#[test]
fn a_clone_is_all_or_nothing() {
    let repo = Sandbox::new(&[
        ("fixed/stack.tm", STACK),
        ("fixed/main.tf", &backend("s3", "bucket = \"b\"; key = \"k\"")),
        ("s/stack.tm", STACK),
        ("failing/g.tm", &generating("global.gone")),
        ("big/g.tm", "generate_file \"sub/big\" {\n  content = tm_format(\"%09000d\", 1)\n}\n"),
    ]);
    let before = fingerprint(&repo);
    insta::assert_snapshot!(repo.terrace("clone fixed copy"), @r#"
    exit: 1
    --- stderr
    error: /copy would use the state of /fixed
     --> copy/main.tf:2:3
      |
    2 |   backend "s3" {
      |   ^^^^^^^^^^^^^^
      |
      = note: both have the location s3 (bucket = "b", key = "k")
      = hint: pass `--allow-shared-state`, then edit the copy's backend
    error: nothing was cloned
    "#);
    repo.terrace("clone s failing/s").refused(&["global.gone", "nothing was cloned"]);
    repo.attempt("trap '' XFSZ; ulimit -f 4; terrace clone s big/new/s").refused(&["cannot write"]);
    repo.terrace("clone s fixed").refused(&["already exists"]);
    repo.terrace("clone big copy").refused(&["no stack to clone"]);
    assert_eq!(fingerprint(&repo), before);
    repo.sh("terrace clone fixed copy --allow-shared-state; terrace clone s failing/s --no-generate");
}

#[test]
fn a_partial_backend_may_be_shared() {
    let repo = Sandbox::new(&[("s/stack.tm", STACK), ("s/main.tf", &backend("s3", "key = \"k\""))]);
    let output = repo.terrace("clone s copy");
    assert!(output.stderr.starts_with("warning: /copy may use the state of /s"), "{output}");
    output.ok();
}
