//! Output in the styles of real training programs.

use leakscan_printed_epochs::{EpochDetector, LineBuffer, Pattern, PatternError};

/// The epochs that these calls begin. One without a number shows as 0.
fn begun<'a>(pattern: Option<&str>, calls: impl IntoIterator<Item = &'a [u8]>) -> Vec<u64> {
    let pattern = pattern.map(|text| Pattern::parse(text.as_bytes()).unwrap());
    let (detector, mut line) = (EpochDetector::new(), LineBuffer::new());
    let call = |text| {
        let mut write = detector.write(&mut line, pattern.as_ref());
        write.feed(text);
        write.finish().map(|epoch| epoch.number.unwrap_or(0))
    };
    calls.into_iter().filter_map(call).collect()
}

/// The answer must not depend on how the text is cut up.
#[track_caller]
fn expect_with(pattern: Option<&str>, text: &str, epochs: &[u64]) {
    let text = text.as_bytes();
    assert_eq!(begun(pattern, text.split_inclusive(|byte| b"\r\n".contains(byte))), epochs, "by line");
    for size in 1..7 {
        assert_eq!(begun(pattern, text.chunks(size)), epochs, "in pieces of {size}");
    }
}

#[track_caller]
fn expect(text: &str, epochs: &[u64]) {
    expect_with(None, text, epochs);
}

#[test]
fn common_headings() {
    for style in [
        "Epoch N/12\n",
        "EPOCH N\n",
        "Epoch [N/12], Step [1/50], Loss: 0.3\nEpoch [N/12], Step [2/50], Loss: 0.2\n",
        "epoch: N\n",
        "Train Epoch: N [0/600 (0%)]\nTrain Epoch: N [64/600 (10%)]\nTest epoch N: 91%\n",
        "Epoch: [N][ 0/50]\tTime 0.3\n",
        "12:00:01 info trainer - epoch=N step=7\n",
        "{\"epoch\": N, \"loss\": 0.5}\n",
        "{'loss': 0.5, 'epoch': N.25}\n{'loss': 0.4, 'epoch': N.75}\n",
        "| epoch   N | 200/2983 batches\n",
        "Epoch 0000N: saving\n",
        "\x1b[1;32mEpoch\x1b[0m \x1b[36mN\x1b(B\x1b[m/12\r\n",
        "\x1b]0;epoch 99/99\x07Epoch N\n",
        "\rEpoch N/12:   0%|  |\rEpoch N/12:  50%|█ |\rEpoch N/12: 100%|██|\n",
        "\r\x1b[2KEpoch N: 0/7\n\rValidation: 3/7\x1b[A\r\x1b[2KEpoch N: 7/7",
    ] {
        for first in [0, 1] {
            let epochs: Vec<u64> = (first..first + 12).collect();
            expect(&epochs.iter().map(|n| style.replace('N', &n.to_string())).collect::<String>(), &epochs);
        }
    }
}

#[test]
fn other_uses_of_the_word() {
    for text in [
        "stopped: `max_epochs=1` reached.\n",
        "training for 5 epochs\nepochs: 1\n",
        "start_epoch=0\n",
        "train.py --epoch 1\n",
        "Namespace(epoch=100, lr=0.1)\n",
        "steps per epoch: 1\n",
        "Epoch:   0%|   | 0/3\rEpoch:  33%|█  | 1/3\n",
        "epoch: 1s\nepoch time: 1\n",
        "epoch 1700000000/1\n",
        "saved runs/epoch=1.ckpt\n",
    ] {
        expect(text, &[]);
    }
}

#[test]
fn the_count_may_restart_resume_or_stride() {
    expect("Epoch 1/2\nEpoch 2/2\nEpoch 1/2\nEpoch 2/2\n", &[1, 2, 1, 2]);
    expect("Epoch 41/50\nEpoch 42/50\n", &[41, 42]);
    expect("epoch 41\nepoch 42\nepoch 43\n", &[42, 43]);
    expect("epoch 0\nepoch 10\nepoch 20\n", &[0, 10, 20]);
    expect(
        "pretrain epoch 1\npretrain epoch 2\npretrain epoch 3\ntune epoch 1\ntune epoch 2\ntune epoch 3\n",
        &[1, 2, 3, 2, 3],
    );
}

#[test]
fn side_remarks_do_not_disturb_the_count() {
    expect(
        "epoch: 100\nEpoch 1\ndecay at epoch 30\nEpoch 2\nkeeping epoch 1\nEpoch 3\nkeeping epoch 1\n",
        &[1, 2, 3],
    );
    expect("Epoch 1/3\nepoch 0 done\nEpoch 2/3\nepoch 1 done\nEpoch 3/3\nepoch 2 done\n", &[1, 2, 3]);
    expect("Epoch 1 (was epoch 7)\nBest epoch: 2\nEpoch 2\n", &[1, 2]);
}

#[test]
fn fitting_one_epoch_in_a_loop() {
    expect(&"Epoch 1/1\n7/7 - loss: 0.2\n".repeat(3), &[1, 1, 1]);
    expect(&"Epoch 1/1 step 5\n".repeat(3), &[1]);
    expect("\rEpoch 1/1\rEpoch 1/1\rEpoch 1/1\n", &[1]);
}

#[test]
fn an_epoch_begins_before_its_line_ends() {
    assert_eq!(begun(None, [&b"Epoch "[..], b"1", b"/"]), [1]);
}

#[test]
fn a_flushed_backlog_gives_no_marker() {
    assert_eq!(begun(None, [&b"Epoch 1/9\nEpoch 2/9\n"[..], b"Epoch 2/9\n", b"Epoch 3/9\n"]), [3]);
}

#[test]
fn long_and_binary_output() {
    let long = "x".repeat(100_000);
    assert_eq!(begun(None, [format!("{long}\nEpoch 1/2\n").as_bytes(), b"\0 Epoch 2/2\n"]), [1]);
    expect(&format!("Epoch 1 {}\nEpoch 2\n", &long[..5000]), &[1, 2]);
}

#[test]
fn patterns() {
    expect_with(Some("round {n}"), "Epoch 1/2\nRound  9\nround 9 done\nround 10\nround 9\n", &[9, 10, 9]);
    expect_with(Some("[*] fold {n} *go"), "[a] fold 12 - go\n[b] fold 13 stop\n[c] fold 14 go\n", &[12, 14]);
    expect_with(Some("{n} of"), "part 120 of 130\npart 121 of 130\n", &[120, 121]);
    expect_with(Some("== pass"), "== pass\r== pass\nother\n== pass\n", &[0, 0]);
}

#[test]
fn patterns_match_in_any_letter_case_of_any_script() {
    expect_with(Some("Эпоха {n}"), "ЭПОХА 1\nэпоха 2\nэпохи 3\n", &[1, 2]);
    expect_with(Some("ΓΎΡΟΣ {n}"), "γύρος 1\nΓύροσ 2\n", &[1, 2]);
    expect_with(Some("Größe {n}"), "GRÖSSE 1\ngröße 2\ngrose 3\n", &[1, 2]);
    expect_with(Some("iterasyon {n}"), "İterasyon 1\nITERASYON 2\n", &[1, 2]);
    expect_with(Some("第{n}轮"), "第1轮\n第2次\n第3轮\n", &[1, 3]);
    expect_with(Some(&"ΐ".repeat(60)), &format!("{}\n", "ΐ".repeat(60)), &[0]);
    assert_eq!(begun(Some("é {n}"), [&b"\xc3 1\n"[..], b"\xff\xc3\x89 2\n"]), [2]);
}

#[test]
fn bad_patterns() {
    let error = |text: &str| Pattern::parse(text.as_bytes()).err();
    assert_eq!(error("**"), Some(PatternError::Empty));
    assert_eq!(error("{n}/{n}"), Some(PatternError::SeveralNumbers));
    assert_eq!(error("a\nb"), Some(PatternError::LineBreak));
    assert_eq!(error(&"a".repeat(121)), Some(PatternError::TooLong));
}
