name: Installers

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: ubuntu-22.04, program: build/frozen/qtquant/qtquant}
          - {system: windows-2022, program: build/frozen/qtquant/qtquant.exe}
          - {system: macos-14, program: build/frozen/qtquant.app/Contents/MacOS/qtquant}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the libraries that the window's bundle takes in
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y libegl1 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0
      - name: Install Inno Setup
        if: runner.os == 'Windows'
        run: choco install innosetup --yes --no-progress
      - name: Build
        run: |
          python -m pip install '.[vela,micro,text,installer]'
          python installer/build.py
      - name: Convert the example with it
        run: >-
          ${{ matrix.program }} convert resources/example/digits.keras -o build/digits.tflite
          --data resources/example/calibration.npz --eval resources/example/evaluation.npz
      - uses: actions/upload-artifact@v4
        with:
          name: qtquant-${{ matrix.system }}
          path: dist/
          compression-level: 0
