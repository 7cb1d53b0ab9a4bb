//! Tests that `install.sh` installs the right archive, or leaves the installed program alone.

use super::*;

#[test]
#[ignore = "needs curl and GNU tar"]
fn each_system_gets_its_own_archive() {
    let site = Site::with_stand_ins();
    let systems = [
        ("Linux", "x86_64", ""),
        ("Linux", "aarch64", ""),
        ("Darwin", "arm64", ""),
        ("Darwin", "x86_64", ""),
        ("MINGW64_NT-10.0", "x86_64", ".exe"),
    ];
    for ((system, processor, ending), target) in systems.into_iter().zip(TARGETS) {
        site.pretend(system, processor);
        site.run("rm -rf 'my bin'; sh install.sh --to 'my bin' --terramate $RELEASE/").ok();
        let installed = site.sh(&format!("cd 'my bin'; ./terramate-ls{ending}; LC_ALL=C ls -A"));
        let mut names = ["terrace", "terramate", "terramate-ls"].map(|name| format!("{name}{ending}\n"));
        names.sort();
        assert_eq!(installed, format!("{target}\n{}", names.concat()));
    }
    site.pretend("Linux", "riscv64");
    site.run("sh install.sh $RELEASE").refused(&["no release for Linux on riscv64"]);
}

#[test]
#[ignore = "needs curl, BusyBox and GNU tar"]
fn a_bad_download_leaves_the_installed_program() {
    let faults = [
        ("echo >> $archive", "has the checksum"),
        ("truncate -s 100 $archive", "has the checksum"),
        ("touch $archive.cut", "cannot get the whole of"),
        ("rm $archive", "cannot get the whole of"),
        ("touch $FILES/SHA256SUMS.cut", "SHA256SUMS"),
        ("rm $FILES/SHA256SUMS", "is there such a release?"),
        ("echo '<html>Sign in</html>' > $FILES/SHA256SUMS", "lists no archive for x86_64-unknown-linux-musl"),
        ("cp $archive ${archive/terrace-v/terrace-v9}; .ci/release seal $FILES", "several archives"),
        ("echo text > $archive; .ci/release seal $FILES", "cannot unpack"),
        ("echo 'exit 1' > terrace; tar -czf $archive terrace; .ci/release seal $FILES", "does not run here"),
    ];
    let site = Site::with_stand_ins();
    site.sh("cp -r site whole; mkdir alpine; busybox --install -s alpine; cp --remove-destination tools/uname alpine");
    // BusyBox's shell may prefer its own `uname`, so only its other tools are used.
    for shell in ["sh", "PATH=$PWD/alpine /bin/sh"] {
        let install = format!("{shell} install.sh --to bin $RELEASE");
        for (fault, message) in faults {
            site.write("bin/terrace", "earlier");
            let archive = format!("archive=$(echo $FILES/*-{}.tar.gz)", TARGETS[0]);
            site.run(&format!("rm -r site; cp -r whole site; {archive}; {fault}; {install}"))
                .refused(&[message]);
            assert_eq!(site.sh("ls -A bin; cat bin/terrace"), "terrace\nearlier", "{fault}");
        }
        site.write("bin/terramate", "Terramate itself");
        site.run(&format!("rm -r site; cp -r whole site; {install}")).ok();
        assert_eq!(
            site.sh("bin/terrace version; mv bin/terramate .; cat terramate"),
            format!("{VERSION}\nTerramate itself")
        );
    }
}

#[test]
#[ignore = "needs curl and GNU tar"]
fn a_pinned_checksum_holds_against_the_release() {
    let site = Site::with_stand_ins();
    let pin = format!("sum=$(grep {} $FILES/SHA256SUMS | cut -c -64 | tr a-f A-F)", TARGETS[0]);
    site.run(&format!("{pin}; sed -i 's/$/\\r/' $FILES/SHA256SUMS; sh install.sh --sha256 $sum $FILES")).ok();
    let replace = format!(
        "echo '#' >> stand-in; .ci/release pack stand-in {} $FILES; .ci/release seal $FILES",
        TARGETS[0]
    );
    site.run(&format!("{pin}; {replace}; sh install.sh --to new --sha256 $sum $RELEASE"))
        .refused(&["has the checksum"]);
    assert!(!site.exists("new/terrace"));
}

#[test]
fn mistakes_in_the_arguments_are_named() {
    let site = Site::empty();
    site.pretend("Linux", "x86_64");
    for (arguments, message) in [
        ("", "usage: install.sh"),
        ("0.2.0", "neither a URL nor a directory"),
        ("$RELEASE bin", "use --to"),
        ("$RELEASE --to", "--to needs a value"),
        ("$RELEASE --sha256 ''", "--sha256 needs a value"),
        ("$RELEASE --force", "--force is not an option"),
        ("$RELEASE --to LICENSE/bin", "cannot write to LICENSE/bin"),
    ] {
        site.run(&format!("sh install.sh {arguments}")).refused(&[message]);
    }
}

#[test]
#[ignore = "needs GNU tar"]
fn a_script_that_is_cut_short_does_nothing() {
    let site = Site::with_stand_ins();
    site.run("for cut in $(seq 2 16) 1000; do head -c -$cut install.sh | sh -s -- $FILES || true; done").ok();
    assert!(!site.home.join(".local").exists());
}
