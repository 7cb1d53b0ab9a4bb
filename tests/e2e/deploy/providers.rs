//! All stacks share one copy of each provider.

use super::*;

const USES_PROVIDER: &str = "data \"external\" \"x\" {\n program = [\"echo\", \"{}\"]\n}\n";

/// Four stacks, and a mirror that has the provider as an archive.
fn with_packed_mirror() -> Sandbox {
    let repo = Sandbox::new(&[(".gitignore", ".terraform/\n")]);
    let unpacked = std::env::var("TF_PROVIDER_MIRROR")
        .expect("TF_PROVIDER_MIRROR names a mirror with hashicorp/external");
    repo.sh(&format!(
        "base=$(dirname $PWD); cd {unpacked}/registry.terraform.io/hashicorp/external/*/*_*; version=$(basename $(dirname $PWD))
         export GIT_DIR=$base/packing GIT_WORK_TREE=.; git init -q; git -c core.compression=0 add -A
         for host in registry.terraform.io registry.opentofu.org; do
           mkdir -p $base/mirror/$host/hashicorp/external
           git archive -0 -o $base/mirror/$host/hashicorp/external/terraform-provider-external_${{version}}_$(basename $PWD).zip $(git write-tree)
         done"
    ));
    let mirror = repo.dir.with_file_name("mirror");
    repo.write(
        "../home/.tofurc",
        format!("provider_installation {{\n filesystem_mirror {{\n path = {mirror:?}\n}}\n}}\n"),
    );
    for name in ["a", "b", "c", "d"] {
        add_stack(&repo, name, "", &(USES_PROVIDER.to_owned() + &resource("x", "1")));
    }
    repo.branch_off();
    repo
}

#[test]
#[ignore = "needs OpenTofu and Terraform"]
fn a_provider_is_on_the_disk_once_and_lock_files_still_count() {
    for program in ["tofu", "terraform"] {
        let repo = with_packed_mirror();
        let plan = format!("plan --terraform {program} -j 4 --out ../plans");
        let copies = || repo.sh("find . -type f -name 'terraform-provider-external*'").lines().count();
        repo.terrace(&plan).ok();
        assert_eq!(copies(), 1, "without lock files");

        repo.commit();
        repo.sh("git clean -qxdf");
        repo.terrace(&plan).ok();
        repo.terrace("apply -j 4 ../plans").ok();
        assert_eq!(copies(), 1, "with lock files");
        assert_eq!(repo.sh("git status --short"), "");

        repo.sh("find . -type f -name 'terraform-provider-external*' -exec truncate -s 20 {} +");
        repo.terrace(&plan).ok();
        assert_eq!(copies(), 1, "after the stored copy was damaged");

        repo.sh("sed -Ei 's/\"h1:..../\"h1:AAAA/; /\"zh:/d' c/.terraform.lock.hcl; git commit -qam checksum");
        repo.terrace(&plan).refused(&["checksum"]);
        assert_eq!(
            statuses(&review(&repo, "../plans")),
            ["/a unchanged", "/b unchanged", "/c failed", "/d unchanged"]
        );
    }
}
