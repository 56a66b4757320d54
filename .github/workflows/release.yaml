# The repository's variable IMAGE_REPOSITORY says where the image goes, and the secrets REGISTRY_USERNAME and
# REGISTRY_PASSWORD how to log in there. Started by hand, it builds everything and publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  IMAGE: ${{ vars.IMAGE_REPOSITORY }}

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  linux:
    strategy:
      matrix:
        include:
        - {architecture: amd64, runner: ubuntu-24.04}
        - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: docker build --tag "trel:$ARCHITECTURE" .
    - name: Take the program from the image, and run it
      run: |
        docker cp "$(docker create "trel:$ARCHITECTURE"):/usr/local/bin/trel" trel
        .ci/smoke ./trel
    - name: Pack the image and the program
      run: |
        mkdir dist
        docker save --output "dist/image-$ARCHITECTURE.tar" "trel:$ARCHITECTURE"
        ln -s trel kubectl-trel
        tar -czf "dist/trel-linux-$ARCHITECTURE.tar.gz" trel kubectl-trel LICENSE
    - uses: actions/upload-artifact@v4
      with:
        name: linux-${{ matrix.architecture }}
        path: dist
        if-no-files-found: error

  macos:
    strategy:
      matrix:
        include:
        - {architecture: amd64, runner: macos-15-intel}
        - {architecture: arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
    - run: cargo build --locked --release --bin trel --no-default-features --features cli
    - run: .ci/smoke target/release/trel
    - name: Pack the program
      run: |
        mkdir dist
        cp target/release/trel .
        ln -s trel kubectl-trel
        tar -czf "dist/trel-darwin-$ARCHITECTURE.tar.gz" trel kubectl-trel LICENSE
    - uses: actions/upload-artifact@v4
      with:
        name: darwin-${{ matrix.architecture }}
        path: dist
        if-no-files-found: error

  chart:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - name: Pack the chart and the manifests, with the image's name
      run: |
        echo "${IMAGE:?set the variable IMAGE_REPOSITORY}"
        sed --in-place "s|^  repository: trel$|  repository: $IMAGE|" charts/trel/values.yaml
        helm package charts/trel --destination dist
        echo "images: [{name: trel, newName: \"$IMAGE\"}]" >> config/kustomization.yaml
        kubectl kustomize config > dist/install.yaml
        helm template trel dist/trel-*.tgz | grep --fixed-strings "$IMAGE:"
        grep --fixed-strings "$IMAGE:" dist/install.yaml
    - uses: actions/upload-artifact@v4
      with: {name: chart, path: dist, if-no-files-found: error}

  publish:
    if: github.event_name == 'push'
    needs: [ci, linux, macos, chart]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - name: Check the tag
      run: |
        echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
        grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
    - uses: actions/download-artifact@v4
      with: {path: dist, merge-multiple: true}
    - name: Push the image
      env:
        USERNAME: ${{ secrets.REGISTRY_USERNAME }}
        PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: |
        docker login "${IMAGE%%/*}" --username "$USERNAME" --password-stdin <<< "$PASSWORD"
        for architecture in amd64 arm64; do
          docker load --input "dist/image-$architecture.tar"
          rm "dist/image-$architecture.tar"
          docker tag "trel:$architecture" "$IMAGE:$VERSION-$architecture"
          docker push "$IMAGE:$VERSION-$architecture"
        done
        docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}
    - name: Publish the programs, the chart and the manifests
      env:
        GH_TOKEN: ${{ github.token }}
      run: |
        (cd dist && sha256sum -- *) > SHA256SUMS
        gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
