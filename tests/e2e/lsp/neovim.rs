//! A real editor, set up as the manual says.

use super::project;

#[test]
#[ignore = "needs nvim"]
fn neovim_works_with_the_manuals_setup() {
    let repo = project();
    let manual = include_str!("../../../docs/editors.md");
    repo.write("../init.lua", manual.split("```lua").nth(1).unwrap().split("```").next().unwrap());
    repo.write("../session.lua", include_str!("session.lua"));
    repo.sh("nvim --headless -n -i NONE -u ../init.lua -l ../session.lua");
    assert_eq!(repo.read("stacks/app/stack.tm.hcl").matches("location").count(), 2);
    assert!(repo.read("stacks/app/stack.tm.hcl").contains("  note     = [\"é😀\", global.location]\n"));
    assert_eq!(repo.terrace("list --run-order").ok(), "stacks/new\nstacks/vpc\nstacks/app\n");
    repo.terrace("generate --check").ok();
}
