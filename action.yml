name: Install terrace
description: Installs a release of terrace, verifies its checksum, and puts it on PATH.

inputs:
  version:
    description: A version such as 0.3.0, or `latest`. By default, that of the action's own commit.
    default: ""
  sha256:
    description: What the checksum of the archive must be, whatever the release says.
    default: ""
  terramate:
    description: Whether to install it as `terramate` and `terramate-ls` too.
    default: "false"
  url:
    description: A URL or directory with a copy of a release's files, in place of `version`.
    default: ""

outputs:
  version:
    description: The version that was installed.
    value: ${{ steps.install.outputs.version }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        REPOSITORY: ${{ github.action_repository }}
        VERSION: ${{ inputs.version }}
        SHA256: ${{ inputs.sha256 }}
        TERRAMATE: ${{ inputs.terramate }}
        URL: ${{ inputs.url }}
      run: |
        fail() { echo "error: $1" >&2; exit 1; }
        [ -z "$URL" ] || [ -z "$VERSION" ] || fail "give either url or version, not both"
        [ -n "$URL$REPOSITORY" ] || fail "an action that is used by its path needs the input url"
        version=${VERSION:-$(sed -n 's/^version = "\(.*\)".*/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")}
        release=download/v${version#v}
        [ "$version" != latest ] || release=latest/download

        dir=$RUNNER_TEMP/terrace-bin
        options=(--to "$dir")
        [ -z "$SHA256" ] || options+=(--sha256 "$SHA256")
        case $TERRAMATE in
          true | True | TRUE) options+=(--terramate) ;;
          false | False | FALSE | "") ;;
          *) fail "terramate must be true or false, not $TERRAMATE" ;;
        esac
        sh "$GITHUB_ACTION_PATH/install.sh" "${options[@]}" "${URL:-$GITHUB_SERVER_URL/$REPOSITORY/releases/$release}"
        echo "$dir" >> "$GITHUB_PATH"
        echo "version=$("$dir/terrace" version)" >> "$GITHUB_OUTPUT"
