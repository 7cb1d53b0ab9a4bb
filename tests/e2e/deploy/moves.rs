//! A state follows its stack to another backend.

use super::*;

/// Each account has a server of its own, and its credentials come from the profile that it names.
const BACKEND: &str = r#"generate_hcl "backend.tf" {
  content {
    terraform {
      backend "s3" {
        bucket                      = "terrace"
        key                         = terramate.stack.id
        profile                     = global.account
        endpoints                   = { s3 = global.server }
        region                      = "us-east-1"
        use_path_style              = true
        use_lockfile                = true
        skip_credentials_validation = true
        skip_requesting_account_id  = true
        skip_metadata_api_check     = true
      }
    }
  }
}
"#;

/// A project with the accounts `dev` and `prod`.
fn with_two_accounts(dev: &Minio, prod: &Minio) -> Sandbox {
    let repo = Sandbox::new(&[IGNORED, ("accounts/backend.tm", BACKEND)]);
    let mut credentials = String::new();
    for (account, server) in [("dev", dev), ("prod", prod)] {
        let globals =
            format!("globals {{\n account = \"{account}\"\n server = \"http://{}\"\n}}\n", server.address);
        repo.write(&format!("accounts/{account}/account.tm"), globals);
        credentials += &format!(
            "[{account}]\naws_access_key_id = {}\naws_secret_access_key = {}\n",
            server.user,
            server.password()
        );
    }
    repo.write("../home/.aws/credentials", credentials);
    repo
}

fn id_in_state(repo: &Sandbox, dir: &str, program: &str) -> String {
    repo.sh(&format!("cd {dir}; {program} init -reconfigure >&2; {program} output -raw id"))
}

const DATABASE: &str =
    "resource \"terraform_data\" \"db\" {}\noutput \"id\" {\n value = terraform_data.db.id\n}\n";

#[test]
#[ignore = "needs OpenTofu, Terraform and MinIO"]
fn a_state_moves_to_another_account_and_its_old_copy_is_never_used_again() {
    for program in PROGRAMS {
        let dev = Minio::start_as("dev-user");
        let prod = Minio::start_as("prod-user");
        let repo = with_two_accounts(&dev, &prod);
        repo.write("accounts/dev/db/stack.tm", "stack {\n id = \"db\"\n}\n");
        repo.write("accounts/dev/db/main.tf", DATABASE);
        repo.terrace("generate").ok();
        repo.branch_off();
        let flags = format!("--terraform {program}");
        deploy(&repo, &flags).ok();
        let id = id_in_state(&repo, "accounts/dev/db", program);

        repo.terrace("move accounts/dev/db accounts/prod/db").refused(&["--allow-backend-change"]);
        repo.terrace("move accounts/dev/db accounts/prod/db --allow-backend-change").ok();
        repo.write("accounts/prod/db/more.tf", resource("more", "1"));
        repo.commit();
        repo.terrace(&format!("plan --pending {flags} --out ../plans")).ok();
        let planned = review(&repo, "../plans");
        assert_eq!(planned["counts"]["create"], 1);
        assert_eq!(planned["counts"]["delete"], 0);
        assert!(!prod.bucket_dir().join("db").exists(), "`plan` copies nothing");

        repo.sh("git clone -q . ../runner; cd ../runner; git remote set-url origin ../origin; terrace apply ../plans");
        assert_eq!(id_in_state(&repo, "accounts/prod/db", program), id);
        assert!(dev.bucket_dir().join("db").exists(), "the old state stays as a backup");
        assert_eq!(repo.terrace("list --pending").ok(), "");

        repo.sh("git revert --no-edit HEAD; git clean -xfdq");
        repo.terrace(&format!("plan --pending {flags}")).refused(&["stale copy"]);
    }
}

#[test]
#[ignore = "needs OpenTofu, Terraform and MinIO"]
fn the_local_state_of_a_flat_repository_moves_to_a_bucket() {
    for program in PROGRAMS {
        let server = Minio::start();
        let repo = with_two_accounts(&server, &server);
        repo.write(".gitignore", ".terraform*\n*.tfstate*\n");
        repo.write("legacy/main.tf", DATABASE);
        repo.branch_off();
        repo.sh(&format!("cd legacy; {program} init; {program} apply -auto-approve"));
        let id = id_in_state(&repo, "legacy", program);

        repo.terrace("move legacy accounts/prod/db --allow-backend-change").ok();
        repo.commit();
        deploy(&repo, &format!("--terraform {program}")).ok();
        repo.sh("git clean -xfdq");
        assert!(repo.terrace("history").ok().contains("the state, to s3"));

        assert_eq!(id_in_state(&repo, "accounts/prod/db", program), id);
        assert_eq!(repo.terrace("list --pending").ok(), "");
    }
}

#[test]
#[ignore = "needs OpenTofu"]
fn what_one_stack_imports_no_other_destroys() {
    let repo = Sandbox::new(&[IGNORED]);
    add_stack(&repo, "old", "", DATABASE);
    add_stack(&repo, "new", "", &resource("x", "1"));
    repo.branch_off();
    deploy(&repo, "").ok();
    let id = id_in_state(&repo, "old", "tofu");
    repo.write("new/db.tf", format!("import {{\n to = terraform_data.db\n id = \"{id}\"\n}}\n{DATABASE}"));
    repo.write("old/main.tf", "\n");
    repo.commit();
    repo.terrace("plan --pending --out ../plans").refused(&["removed {", "terraform_data.db"]);
    repo.terrace("apply ../plans --allow-destroy").refused(&["/old"]);

    repo.write("old/main.tf", "removed {\n from = terraform_data.db\n lifecycle {\n destroy = false\n}\n}\n");
    repo.commit();
    deploy(&repo, "").ok();
    assert_eq!(id_in_state(&repo, "new", "tofu"), id);
    assert_eq!(deployed(&repo, "old"), []);
}
