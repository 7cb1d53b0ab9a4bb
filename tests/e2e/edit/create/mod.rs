//! `terrace create`

mod init;

use crate::sandbox::{STACK, Sandbox, generating};

#[test]
fn every_flag_reaches_the_file_as_text() {
    let repo = Sandbox::new(&[("lib/a.tm", ""), ("lib/b.tm", "")]);
    let flags = r#"--id my-id --name 'a "name"' --description '${x}' --tags b,a --after ../z,../y --before /x --wants /w --wanted-by /v"#;
    assert_eq!(
        repo.sh(&format!("terrace create deep/s {flags} --watch ../f --import /lib/a.tm --import /lib/b.tm")),
        "Created stack /deep/s\n"
    );
    insta::assert_snapshot!(repo.read("deep/s/stack.tm.hcl"), @r#"
    stack {
      name        = "a \"name\""
      description = "$${x}"
      tags        = ["a", "b"]
      after       = ["../y", "../z"]
      before      = ["/x"]
      wants       = ["/w"]
      wanted_by   = ["/v"]
      watch       = ["/deep/f"]
      id          = "my-id"
    }

    import {
      source = "/lib/a.tm"
    }

    import {
      source = "/lib/b.tm"
    }
    "#);
    assert_eq!(repo.terrace("-C deep/s experimental eval terramate.stack.description").ok(), "${x}\n");
}

#[test]
fn a_failure_leaves_nothing_behind() {
    let repo = Sandbox::new(&[("g.tm", &generating("global.gone"))]);
    repo.terrace("create new/stack").refused(&["global.gone", "--no-generate"]);
    assert!(!repo.exists("new"));
    repo.write("g.tm", "generate_file \"sub/big\" {\n  content = tm_format(\"%09000d\", 1)\n}\n");
    repo.attempt("trap '' XFSZ; ulimit -f 4; terrace create new/stack").refused(&["cannot write"]);
    assert!(!repo.exists("new"));
    repo.terrace("create new/stack --no-generate").ok();
    assert_eq!(repo.sh("ls -A new/stack"), "stack.tm.hcl\n");
}

#[test]
fn bad_places_and_values_are_refused() {
    let repo = Sandbox::new(&[
        ("a/s.tm", STACK),
        ("b/stack.tm.hcl", "# no stack\n"),
        ("skipped/.tmskip", ""),
        ("file", ""),
    ]);
    repo.sh("mkdir ../outside; ln -s ../outside link");
    for (arguments, cause) in [
        ("a", "already a stack"),
        ("b", "already exists"),
        ("../out", "outside the project"),
        (".hidden/s", "hidden"),
        ("skipped/s", ".tmskip"),
        ("link/s", "symbolic link"),
        ("file/s", "a file is in the way"),
        ("s --id no/good", "not a valid stack id"),
        ("s --tags Bad", "not a valid tag"),
        ("s --after x,x", "twice"),
        ("s --all-terraform", "cannot be used with"),
        ("s --all-terragrunt", "cannot be used with"),
    ] {
        repo.terrace(&format!("create {arguments}")).refused(&[cause]);
    }
    assert_eq!(repo.terrace("create a --ignore-existing").ok(), "");
    assert_eq!(repo.terrace("list").ok(), "a\n");
}

#[test]
fn all_terraform_finds_root_modules() {
    let repo = Sandbox::new(&[
        ("backend/main.tf", "terraform {\n  backend \"s3\" {}\n}\n"),
        ("provider/main.tofu", "provider \"aws\" {}\n"),
        ("module/main.tf", "variable \"a\" {}\n"),
        ("known/main.tf", "provider \"aws\" {}\n"),
        ("known/s.tm", STACK),
        ("g.tm", &generating("terramate.stack.tags")),
    ]);
    assert_eq!(
        repo.terrace("create --all-terraform --tags old").ok(),
        "Created stack /backend\nCreated stack /provider\n"
    );
    assert!(repo.read("provider/g.tf").contains("\"old\""));
}

#[test]
fn all_terraform_takes_a_called_root_but_no_folder_of_linked_files() {
    let keeps = |key| crate::analysis::check::backend("s3", &format!("bucket = \"b\"; key = \"{key}\""));
    let call = |name| format!("module \"{name}\" {{\n  source = \"../{name}\"\n}}\n");
    let repo = Sandbox::new(&[
        ("app/main.tf", &[keeps("app"), call("net"), call("partial"), call("pasted")].concat()),
        ("net/main.tf", &keeps("net")),
        ("partial/main.tf", "terraform {\n  backend \"s3\" {}\n}\n"),
        ("pasted/main.tf", &keeps("app")),
        ("shared/provider.tf", "provider \"aws\" {}\n"),
        ("shared/README.md", ""),
        ("prod/main.tf", "provider \"aws\" {}\n"),
        ("prod/terraform.tfvars", ""),
    ]);
    repo.sh("mkdir dev; ln -s ../shared/provider.tf app; ln -s ../prod/main.tf dev");
    assert!(
        repo.terrace("create --all-terraform")
            .stderr
            .contains("/shared: it only holds files that are linked to")
    );
    assert_eq!(repo.terrace("list").ok(), "app\ndev\nnet\nprod\n");
}

#[test]
fn all_terraform_says_what_it_passes_over() {
    let backend = "terraform {\n  backend \"s3\" {}\n}\n";
    let provider = "provider \"aws\" {}\n";
    let call = |source| format!("module \"m\" {{\n  source = \"{source}\"\n}}\n");
    let repo = Sandbox::new(&[
        ("cloud/main.tf", &("terraform {\n  cloud {}\n}\n".to_owned() + &call("../modules/outer"))),
        ("json/main.tf.json", r#"{"terraform": {"backend": {"gcs": {}}}}"#),
        ("json/example/main.tf", &call("../")),
        ("modules/outer/main.tf", &call("../inner")),
        ("modules/inner/main.tf", provider),
        ("build/copy/main.tf", backend),
        (".gitignore", "build/\n"),
        ("skeleton/main.tf", &(backend.to_owned() + "module \"m\" {\n  source = {{ source }}\n}\n")),
    ]);
    let output = repo.terrace("create --all-terraform");
    assert!(output.stderr.contains("skeleton/main.tf:5"), "{output}");
    insta::assert_snapshot!(output.stderr[output.stderr.find("Passed over").unwrap()..], @r"
    Passed over /modules/inner: /cloud calls it as a module
    Passed over /skeleton: it has a file that cannot be read
    Stacks created: 2. Terraform directories passed over: 5, 2 with no backend or provider, 1 ignored by git (-v names them)
    ");
    assert_eq!(output.ok(), "Created stack /cloud\nCreated stack /json\n");
    let again = repo.terrace("-C build create --all-terraform -v");
    assert!(again.stderr.contains("/build/copy: git ignores it\nStacks created: 0"), "{again}");
}

#[test]
fn ensure_stack_ids_adds_one_wherever_it_is_missing() {
    let repo = Sandbox::new(&[
        ("a/s.tm", STACK),
        ("b/s.tm", "stack { name = \"b\" }\n"),
        ("c/s.tm", "# kept\r\nstack {\r\n  name = \"c\" # too\r\n}\r\n"),
        ("d/s.tm", "stack {\n  id = \"\"\n}\n"),
        ("e/s.tm", "stack {\n  id=\"kept\"\n}\n"),
    ]);
    let report = repo.terrace("create --ensure-stack-ids").ok();
    let mut files = repo.sh("cat */s.tm").replace('\r', "<CR>");
    for line in report.lines() {
        files = files.replace(line.split(' ').nth(2).unwrap(), line.split(' ').nth(5).unwrap());
    }
    insta::assert_snapshot!(files, @r#"
    stack {
      id = "/a"
    }
    stack {
      name = "b"
      id   = "/b"
    }
    # kept<CR>
    stack {<CR>
      name = "c" # too<CR>
      id   = "/c"<CR>
    }<CR>
    stack {
      id = "/d"
    }
    stack {
      id="kept"
    }
    "#);
}

#[test]
fn a_stack_that_no_template_reaches_is_warned_of() {
    let repo = Sandbox::new(&[("aws/g.tm", &generating("1"))]);
    assert_eq!(repo.terrace("create first").stderr, "");
    assert_eq!(repo.terrace("create aws/s").stderr, "");
    insta::assert_snapshot!(repo.terrace("create asw/s"), @r"
    exit: 0
    --- stdout
    Created stack /asw/s
    --- stderr
    warning: nothing is generated in /asw/s, unlike in /aws/s
     |
     = hint: a template applies only below the directory that has or imports it; `terrace move` moves the stack
    ");
}
