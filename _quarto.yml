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
      - section: "Part I: Learning from the prompt"
        contents:
          - {href: 01_a_problem.ipynb, text: "1&ensp;The problem"}
          - {href: 02_signals.ipynb, text: "2&ensp;Signals"}
          - {href: 03_channels.ipynb, text: "3&ensp;Channels"}
          - {href: 04_posterior.ipynb, text: "4&ensp;The posterior of a symbol"}
          - {href: 05_baselines.ipynb, text: "5&ensp;The Bayes receiver"}
          - section: The networks, built
            contents:
              - models/blocks.ipynb
              - models/gpt2.ipynb
              - models/filters.ipynb
              - models/predictive.ipynb
          - {href: 06_train.ipynb, text: "6&ensp;Train a receiver"}
          - {href: 07_results.ipynb, text: "7&ensp;The paper's experiments"}
          - explore.ipynb
          - {href: 08_ablations.ipynb, text: "8&ensp;Width, depth and other models"}
          - {href: 09_learned.ipynb, text: "9&ensp;What the model has learned"}
          - {href: 10_ingredients.ipynb, text: "10&ensp;What each ingredient adds"}
      - section: "Part II: Why attention can"
        contents:
          - {href: 11_sat_convergence.ipynb, text: "11&ensp;One attention layer"}
          - {href: 12_sat_rate.ipynb, text: "12&ensp;How fast it converges"}
          - {href: 13_loss_convexity.ipynb, text: "13&ensp;Training finds its weights"}
          - {href: 14_correlated_icl.ipynb, text: "14&ensp;Correlated examples"}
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
      - section: "Part III: From a few pilots"
        contents:
          - {href: 15_detection.ipynb, text: "15&ensp;Detection from pilots"}
          - {href: 16_universal.ipynb, text: "16&ensp;The universal receiver"}
          - {href: 17_mimo.ipynb, text: "17&ensp;Several streams"}
          - {href: 18_impairments.ipynb, text: "18&ensp;Converters and phase noise"}
      - section: "Part IV: Real slots, real radios"
        contents:
          - {href: 19_slots.ipynb, text: "19&ensp;A receiver for OFDM slots"}
          - {href: 20_slot_results.ipynb, text: "20&ensp;How close it comes"}
          - {href: 21_slot_model.ipynb, text: "21&ensp;A slot receiver that learns"}
          - {href: 22_hardware.ipynb, text: "22&ensp;Real radios"}
          - {href: 23_coded_links.ipynb, text: "23&ensp;Coded links"}
          - {href: 24_recordings.ipynb, text: "24&ensp;From a recording to slots"}
          - {href: 25_doubt.ipynb, text: "25&ensp;Knowing when it is wrong"}
          - {href: 26_speed.ipynb, text: "26&ensp;Speed"}
      - section: Guides
        contents:
          - guides/detect_your_capture.ipynb
          - guides/real_grids.ipynb
          - guides/wifi_packets.ipynb
          - guides/sionna.ipynb
          - guides/train_on_your_channels.ipynb
          - guides/add_a_channel_model.ipynb
          - guides/your_own_model.ipynb
          - guides/many_runs.ipynb
          - guides/export.ipynb
          - guides/command.ipynb
      - section: Reference
        contents:
          - reference/notation.ipynb
          - reference/papers.ipynb
          - section: API
            href: reference/api.ipynb
            contents:
              - reference/api/1_detection.ipynb
              - reference/api/2_links.ipynb
              - reference/api/3_channels.ipynb
              - reference/api/4_training.ipynb
              - reference/api/5_regression.ipynb
              - reference/api/6_sionna.ipynb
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
              - links/recording.ipynb
              - links/search.ipynb
              - links/alignment.ipynb
              - links/finding.ipynb
              - links/standard.ipynb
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
      - section: The studies' own code
        contents:
          - studies/uplink.ipynb
          - studies/rivals.ipynb
          - studies/data_aided.ipynb
          - studies/ldpc.ipynb
          - studies/packet_rival.ipynb
          - studies/radios.ipynb
          - studies/faults.ipynb
          - studies/slot_faults.ipynb
          - studies/broad.ipynb
          - studies/ingredients.ipynb
          - studies/tables.ipynb
