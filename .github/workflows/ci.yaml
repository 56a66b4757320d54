name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: ${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
    - run: .ci/run

  image:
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
    - name: Run it
      run: docker run --rm --read-only --network none "trel:$ARCHITECTURE" crds | grep templatereleases.trel.dev
    - name: Pack the image and its program
      run: |
        mkdir dist
        docker save --output "dist/image-$ARCHITECTURE.tar" "trel:$ARCHITECTURE"
        docker cp "$(docker create "trel:$ARCHITECTURE"):/usr/local/bin/trel" trel
        tar --create --gzip --file "dist/trel-linux-$ARCHITECTURE.tar.gz" trel LICENSE
    - if: github.ref_type == 'tag'
      uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.architecture }}
        path: dist

  # The repository's variable IMAGE_REPOSITORY says where the image goes, and the secrets below how to log in there.
  release:
    if: github.ref_type == 'tag'
    needs: [test, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      IMAGE: ${{ vars.IMAGE_REPOSITORY }}
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - name: Check the tag and the settings
      run: |
        echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
        grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
        echo "${IMAGE:?set the variable IMAGE_REPOSITORY}"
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
        sed --in-place "s|^  repository: trel$|  repository: $IMAGE|" charts/trel/values.yaml
        helm package charts/trel --destination dist
        echo "images: [{name: trel, newName: \"$IMAGE\"}]" >> config/kustomization.yaml
        kubectl kustomize config > dist/install.yaml
        (cd dist && sha256sum -- *) > SHA256SUMS
        gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
