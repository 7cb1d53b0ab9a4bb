name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  prepare:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.name.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - run: .ci/release notes
      - id: name
        run: |
          version=$(.ci/release version "$GITHUB_REF_NAME")
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}:$version" >> "$GITHUB_OUTPUT"

  build:
    needs: prepare
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2022, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      TARGET: ${{ matrix.target }}
      TERRACE_RELEASE_IMAGE: ${{ needs.prepare.outputs.image }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - if: runner.os == 'Linux'
        run: sudo apt-get update -q && sudo apt-get install -qy musl-tools
      - run: |
          .ci/release build "$TARGET"
          .ci/release pack "target/$TARGET/release/terrace" "$TARGET" target/dist
          .ci/release seal target/dist
      - uses: ./
        with:
          url: target/dist
          terramate: true
      - name: Try the archive on the example
        run: |
          terramate generate --detailed-exit-code
          terrace run --disable-safeguards=all -- git --version
      - name: Try it in Alpine and on an old distribution
        if: runner.os == 'Linux'
        run: |
          for image in alpine:3 centos:7; do
            docker run --rm --volume "$PWD:/src" --workdir /src "$image" \
              sh -ec 'sh install.sh --to /usr/local/bin target/dist; terrace generate --detailed-exit-code'
          done
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/dist/*.tar.gz

  publish:
    needs: [prepare, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.prepare.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
          path: target/dist
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      # First, since the programs in the archives name it.
      - name: Publish the image
        run: |
          mkdir -p target/programs/{amd64,arm64}
          tar -xzf target/dist/*-x86_64-unknown-linux-musl.tar.gz -C target/programs/amd64 terrace
          tar -xzf target/dist/*-aarch64-unknown-linux-musl.tar.gz -C target/programs/arm64 terrace
          docker buildx build --platform linux/amd64,linux/arm64 --build-context programs=target/programs \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$IMAGE" --push .
          docker run --rm "$IMAGE" remote install --dry-run | grep -F "$IMAGE"
      - name: Publish the archives
        env:
          GH_TOKEN: ${{ github.token }}
          IS_PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          .ci/release seal target/dist
          .ci/release notes > target/notes.md
          gh release create "$GITHUB_REF_NAME" --verify-tag --prerelease="$IS_PRERELEASE" \
            --notes-file target/notes.md target/dist/*
