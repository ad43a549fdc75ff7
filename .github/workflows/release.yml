# Builds and tests all that is shipped. A pushed tag also publishes it, wherever the owner has allowed that with a
# secret or a variable, as docs/releasing.md lists them. A run by hand publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  program:
    strategy:
      fail-fast: false
      matrix:
        # `oldest-macos` is the version in the wheel's tag.
        include:
          - {runner: ubuntu-24.04, platform: linux-x64, target: x86_64-unknown-linux-musl, build: zigbuild}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64, target: aarch64-unknown-linux-musl, build: zigbuild}
          - {runner: macos-26-intel, platform: darwin-x64, target: x86_64-apple-darwin, build: build, oldest-macos: "10.12"}
          - {runner: macos-26, platform: darwin-arm64, target: aarch64-apple-darwin, build: build, oldest-macos: "11.0"}
          - {runner: windows-2025, platform: windows-x64, target: x86_64-pc-windows-msvc, build: build, suffix: .exe}
    runs-on: ${{ matrix.runner }}
    env:
      BUILD: ${{ matrix.build }}
      PLATFORM: ${{ matrix.platform }}
      PROGRAM: target/${{ matrix.target }}/dist/ottla${{ matrix.suffix }}
      TRIPLE: ${{ matrix.target }}
      MACOSX_DEPLOYMENT_TARGET: ${{ matrix.oldest-macos }}
      # Without this the program needs Visual C++'s runtime, which Windows does not come with.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
      # zstd decompresses a quarter faster when GCC compiles it than when Zig's Clang does.
      CC_x86_64_unknown_linux_musl: musl-gcc
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TRIPLE"
      - if: matrix.build == 'zigbuild'
        uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # The versions are those that compat/platforms checks.
      - if: matrix.build == 'zigbuild'
        run: pip install ziglang==0.17.1 cargo-zigbuild==0.24.1
      - if: matrix.platform == 'linux-x64'
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends musl-tools
      - run: cargo "$BUILD" --locked --profile dist --bin ottla --target "$TRIPLE"
      - name: The tag is the program's version
        if: github.ref_type == 'tag'
        run: test "$("$PROGRAM" --version)" = "ottla ${GITHUB_REF_NAME#v}"
      - run: .github/scripts/archive "$PLATFORM" "$PROGRAM"
      - uses: actions/upload-artifact@v7
        with:
          name: program-${{ matrix.platform }}
          path: ottla-${{ matrix.platform }}.tar.gz
          if-no-files-found: error

  packages:
    needs: program
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up-languages
      - uses: actions/download-artifact@v8
        with:
          pattern: program-*
          merge-multiple: true
      - run: |
          for archive in ottla-*.tar.gz; do
            tar --extract --one-top-level --file "$archive"
          done
          packages/build \
            --target x86_64-unknown-linux-musl=ottla-linux-x64/ottla \
            --target aarch64-unknown-linux-musl=ottla-linux-arm64/ottla \
            --target x86_64-apple-darwin=ottla-darwin-x64/ottla \
            --target aarch64-apple-darwin=ottla-darwin-arm64/ottla \
            --target x86_64-pc-windows-msvc=ottla-windows-x64/ottla.exe
      - uses: actions/upload-artifact@v7
        with:
          name: packages
          path: dist
          if-no-files-found: error

  kits:
    needs: packages
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, platform: linux-x64}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64}
          - {runner: macos-26-intel, platform: darwin-x64}
          - {runner: macos-26, platform: darwin-arm64}
          - {runner: windows-2025, platform: windows-x64, suffix: .exe}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      OTTLA_BIN: ${{ github.workspace }}/program/ottla${{ matrix.suffix }}
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up-languages
      - uses: actions/download-artifact@v8
        with:
          name: program-${{ matrix.platform }}
          path: program
      - uses: actions/download-artifact@v8
        with:
          name: packages
          path: dist
      - run: tar -xzf "ottla-$PLATFORM.tar.gz"
        working-directory: program
      - run: packages/python/check
      - run: packages/jvm/check
      - run: packages/node/check
      - run: packages/go/check
      - run: .github/scripts/try-packages dist "$PLATFORM"
      - name: The wheel runs on Alpine
        if: runner.os == 'Linux'
        run: |
          docker run --rm --volume "$PWD/dist/python:/wheels:ro" python:3-alpine \
            sh -c 'pip install --no-index --find-links /wheels ottla && ottla run -- true'
      - uses: ./
        with:
          program: ${{ env.OTTLA_BIN }}
          topics: orders
      - name: The action's cluster serves a later step
        run: |
          ottla produce --bootstrap-server "$KAFKA_BOOTSTRAP_SERVERS" --topic orders <<<tea
          ottla wait topic orders --records 1

  image:
    needs: [ci, kits]
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
      PUSHES: ${{ github.event_name == 'push' && vars.PUBLISH_ON_GITHUB == 'true' }}
    steps:
      - uses: actions/checkout@v7
      - run: docker build --tag ottla --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: The image starts a cluster, and carries the licence
        run: |
          docker run --detach --name kafka ottla
          docker exec kafka ottla wait ready
          docker exec kafka ls /usr/share/doc/ottla/{LICENSE,NOTICE}
      - if: env.PUSHES == 'true'
        uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - if: env.PUSHES == 'true'
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME-$ARCHITECTURE
          docker tag ottla "$image"
          docker push "$image"

  release:
    if: github.event_name == 'push' && vars.PUBLISH_ON_GITHUB == 'true'
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_REPO: ${{ github.repository }}
      GH_TOKEN: ${{ github.token }}
      # Some Testcontainers modules read the tag as a Confluent release. This one has Kafka 4, and so KRaft.
      ALIAS: 8.1.0
    steps:
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the two architectures under the version and, unless it is a pre-release, latest and the alias
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          tags=(--tag "$image:${GITHUB_REF_NAME#v}")
          [[ $GITHUB_REF_NAME == *-* ]] || tags+=(--tag "$image:latest" --tag "$image:$ALIAS")
          docker buildx imagetools create "${tags[@]}" "$image:$GITHUB_REF_NAME-amd64" "$image:$GITHUB_REF_NAME-arm64"
      - uses: actions/download-artifact@v8
        with:
          pattern: program-*
          merge-multiple: true
          path: assets
      - uses: actions/download-artifact@v8
        with:
          name: packages
          path: dist
      - run: |
          cp dist/python/* dist/npm/* assets
          tar --create --gzip --file assets/ottla-maven-repository.tar.gz --directory dist maven
          cd assets
          sha256sum ottla-* >SHA256SUMS
          flags=(--verify-tag --generate-notes)
          [[ $GITHUB_REF_NAME != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" ottla-* SHA256SUMS

  publish:
    if: github.event_name == 'push'
    needs: image
    strategy:
      fail-fast: false
      matrix:
        kind: [python, npm, maven]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: packages
          path: dist
      - if: matrix.kind == 'python'
        run: .github/scripts/publish python
        env:
          PYPI_TOKEN: ${{ secrets.PYPI_TOKEN }}
      # With `registry-url`, npm reads its token from NODE_AUTH_TOKEN.
      - if: matrix.kind == 'npm'
        uses: actions/setup-node@v7
        with:
          node-version: "24"
          registry-url: https://registry.npmjs.org
      - if: matrix.kind == 'npm'
        run: .github/scripts/publish npm
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
      - if: matrix.kind == 'maven'
        run: .github/scripts/publish maven
        env:
          MAVEN_CENTRAL_TOKEN: ${{ secrets.MAVEN_CENTRAL_TOKEN }}
          MAVEN_GPG_KEY: ${{ secrets.MAVEN_GPG_KEY }}
          MAVEN_GPG_PASSPHRASE: ${{ secrets.MAVEN_GPG_PASSPHRASE }}
