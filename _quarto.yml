# nbs/_quarto.yml links here. Build with `make docs`: nbdev copies nbs/ to _proc/, and Quarto renders that.
project:
  type: website
  output-dir: _docs
  render: ["*.ipynb"]
  resources: [site/page.js]
  pre-render:
    - python ../scripts/api_reference.py
    - python ../scripts/repository.py  # Links to the source, from the git remote

bibliography: references.bib
link-citations: true
crossref: {fig-title: Plot, fig-prefix: Plot}  # "Figure 3" is always a paper's.
filters:
  - site/cells.lua
  - {path: site/maths.lua, at: post-quarto}

format:
  html:
    theme: [default, site/book.scss]
    include-in-header: site/head.html
    highlight-style: github
    lightbox: true
    toc: true
    toc-depth: 2
    format-links: false
    notebook-links: false
    citations-hover: true
    grid: {sidebar-width: 280px, body-width: 860px, margin-width: 180px, gutter-width: 1.25rem}

website:
  title: ice_nb
  description: In-context estimation, as a book that runs
  page-navigation: true
  search: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - {text: Overview, href: index.ipynb}
      - section: I. A receiver that learns
        contents:
          - 01_a_problem.ipynb
          - 02_signals.ipynb
          - 03_channels.ipynb
          - 04_posterior.ipynb
          - 05_baselines.ipynb
          - section: The models
            contents:
              - models/blocks.ipynb
              - models/gpt2.ipynb
              - models/filters.ipynb
              - models/predictive.ipynb
          - 06_train.ipynb
          - 07_results.ipynb
          - explore.ipynb
          - 08_ablations.ipynb
          - 09_learned.ipynb
          - 10_ingredients.ipynb
      - section: II. Why attention can
        contents:
          - 11_sat_convergence.ipynb
          - 12_sat_rate.ipynb
          - 13_loss_convexity.ipynb
          - 14_correlated_icl.ipynb
          - section: The regression paper, derived
            contents:
              - correlated/prompts.ipynb
              - correlated/reduced.ipynb
              - correlated/resolvent.ipynb
              - correlated/asymptotics.ipynb
              - correlated/worth.ipynb
              - correlated/attention.ipynb
              - correlated/train.ipynb
              - correlated/trained.ipynb
              - correlated/probes.ipynb
              - studies/mechanism.ipynb
              - correlated/fading.ipynb
      - section: III. From a few pilots
        contents:
          - 15_detection.ipynb
          - 16_universal.ipynb
          - 17_mimo.ipynb
          - 18_impairments.ipynb
      - section: IV. Real slots, real radios
        contents:
          - 19_slots.ipynb
          - 20_slot_results.ipynb
          - 21_slot_model.ipynb
          - 22_hardware.ipynb
          - 23_coded_links.ipynb
          - 24_recordings.ipynb
          - 26_speed.ipynb
      - section: Guides
        contents:
          - guides/detect_your_capture.ipynb
          - guides/real_grids.ipynb
          - guides/wifi_packets.ipynb
          - guides/train_on_your_channels.ipynb
          - guides/add_a_channel_model.ipynb
          - guides/your_own_model.ipynb
          - guides/sionna.ipynb
          - guides/many_runs.ipynb
          - guides/command.ipynb
      - section: How the library works
        contents:
          - section: Links
            contents:
              - links/link.ipynb
              - links/grid.ipynb
              - links/slots.ipynb
              - links/measured.ipynb
              - links/slot_sources.ipynb
              - links/impairments.ipynb
              - links/converters.ipynb
              - links/ofdm.ipynb
              - links/hardware.ipynb
              - links/waveforms.ipynb
              - studies/radios.ipynb
              - links/recording.ipynb
              - links/search.ipynb
              - links/alignment.ipynb
              - links/finding.ipynb
              - links/standard.ipynb
              - studies/uplink.ipynb
              - studies/broad.ipynb
              - studies/faults.ipynb
              - studies/slot_faults.ipynb
              - links/coding.ipynb
              - links/wifi.ipynb
          - section: Detection
            contents:
              - detection/detector.ipynb
              - detection/result.ipynb
              - detection/fit.ipynb
              - detection/segments.ipynb
              - detection/allocations.ipynb
              - detection/blocks.ipynb
              - detection/evidence.ipynb
              - detection/turns.ipynb
              - detection/readings.ipynb
              - detection/picture.ipynb
              - detection/sequential/predictors.ipynb
              - detection/sequential/beam.ipynb
          - section: Detection on frames
            contents:
              - detection/frames/contexts.ipynb
              - detection/frames/scores.ipynb
              - detection/frames/paths.ipynb
              - detection/frames/search.ipynb
              - detection/frames/cleaning.ipynb
              - detection/frames/mistakes.ipynb
              - detection/frames/detector.ipynb
          - section: Detection on slots
            contents:
              - detection/grids/modes.ipynb
              - detection/grids/noise.ipynb
              - detection/grids/channel.ipynb
              - detection/grids/context.ipynb
              - detection/grids/symbols.ipynb
              - detection/grids/phase.ipynb
              - detection/grids/progress.ipynb
              - detection/grids/pilots.ipynb
              - detection/grids/messages.ipynb
              - detection/grids/rounds.ipynb
              - detection/grids/windows.ipynb
              - detection/grids/detector.ipynb
              - detection/leaks.ipynb
              - detection/canceller.ipynb
          - section: The slot model
            contents:
              - models/slots/model.ipynb
              - models/slots/state.ipynb
              - models/slots/layer.ipynb
              - models/slots/channel.ipynb
              - models/slots/noise.ipynb
              - models/slots/phase.ipynb
              - models/slots/context.ipynb
              - models/slots/trust.ipynb
              - links/varied_slots.ipynb
              - experiment/slots.ipynb
          - section: Receivers
            contents:
              - receivers/receiver.ipynb
              - receivers/inputs.ipynb
              - receivers/limits.ipynb
              - receivers/batching.ipynb
              - receivers/classical.ipynb
              - receivers/mixture.ipynb
              - receivers/scoring.ipynb
              - receivers/rereading.ipynb
              - receivers/doubt.ipynb
              - receivers/slots.ipynb
              - front_door.ipynb
              - interop/sionna_block.ipynb
              - experiment/wifi.ipynb
          - section: More models
            contents:
              - models/scale_free.ipynb
              - models/reader.ipynb
              - models/own.ipynb
              - studies/ingredients.ipynb
          - section: Training
            contents:
              - training/loop.ipynb
              - training/optimizers.ipynb
              - training/runs.ipynb
              - training/results.ipynb
          - section: Experiments
            contents:
              - experiment/training.ipynb
              - experiment/slot_scores.ipynb
              - experiment/causality.ipynb
              - experiment/named_links.ipynb
              - experiment/evaluation.ipynb
              - experiment/curves.ipynb
              - experiment/coded.ipynb
              - studies/rivals.ipynb
              - studies/data_aided.ipynb
              - studies/packet_rival.ipynb
              - studies/tables.ipynb
              - studies/ldpc.ipynb
              - experiment/store.ipynb
              - experiment/report.ipynb
              - interop/onnx_export.ipynb
              - interop/onnx_algebra.ipynb
              - interop/onnx_graph.ipynb
          - section: Files and the command
            contents:
              - files/formats.ipynb
              - files/text.ipynb
              - files/reading.ipynb
              - files/writing.ipynb
              - cli/main.ipynb
              - cli/captures.ipynb
              - cli/detection.ipynb
              - cli/simulation.ipynb
              - cli/training.ipynb
          - section: Support
            contents:
              - checks.ipynb
              - parameters.ipynb
              - cores.ipynb
              - storage.ipynb
              - style.ipynb
      - section: Reference
        contents:
          - reference/notation.ipynb
          - reference/papers.ipynb
          - reference/api.ipynb
          - reference/api/1_detection.ipynb
          - reference/api/2_links.ipynb
          - reference/api/3_channels.ipynb
          - reference/api/4_training.ipynb
          - reference/api/5_regression.ipynb
          - reference/api/6_sionna.ipynb
