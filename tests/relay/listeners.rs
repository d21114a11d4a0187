//! Real connections to a server in this process, over QUIC and over WebSocket.

use belfry_node::{engine::Transport, link::Wire};
use belfry_relay::Server;
use belfry_sync_proto::{
    DeviceFrame, DeviceId, Logged, Refusal, Role, Token,
    limits::{BATCH_BYTES, ENTRY_BYTES},
};
use belfry_tests::accounts::{Account, entries, refusal};
use futures_util::future::join_all;
use tempfile::TempDir;

use crate::files::config;

const TRANSPORTS: [Transport; 2] = [Transport::Quic, Transport::WebSocket];

#[tokio::test]
async fn a_machine_that_does_not_read_holds_up_nobody_and_then_gets_everything() {
    for transport in TRANSPORTS {
        let (_server, link, _folder) = serve().await;
        let account = Account::new("slow", &[Role::Machine]);
        let mut writer = account.connect(0, &link, transport, None).await.unwrap();
        let mut sleeper = account.connect(1, &link, transport, None).await.unwrap();
        let sizes = [BATCH_BYTES; 16].into_iter().chain([ENTRY_BYTES - 100]);
        for (size, number) in sizes.zip(0..) {
            writer.send(&DeviceFrame::Append(account.append(0, number, &vec![0; size]))).await.unwrap();
        }
        assert_eq!(entries(&mut writer, 17).await, (0..17).map(Logged::Yours).collect::<Vec<_>>());

        // The relay is stuck writing to the sleeper, and must still take what the sleeper sends.
        sleeper.send(&DeviceFrame::Append(account.append(1, 0, &vec![0; 4 << 20]))).await.unwrap();
        assert!(matches!(entries(&mut writer, 1).await[..], [Logged::Entry(_)]));
        assert_eq!(entries(&mut sleeper, 18).await.pop(), Some(Logged::Yours(0)));
    }
}

#[tokio::test]
async fn many_writers_share_commits_and_all_see_one_order() {
    let (_server, link, _folder) = serve().await;
    let (account, link) = (&Account::new("busy", &[Role::Machine; 5]), &link);
    let machine = async |device: usize| {
        let mut wire = account.connect(device, link, TRANSPORTS[device % 2], None).await.unwrap();
        let appends: Vec<_> = (0..30).map(|number| account.append(device, number, b"entry")).collect();
        for append in &appends {
            wire.send(&DeviceFrame::Append(append.clone())).await.unwrap();
        }
        let sealed = |logged| match logged {
            Logged::Entry(sealed) => sealed,
            Logged::Yours(number) => appends[number as usize].entry.clone(),
        };
        entries(&mut wire, 6 * 30).await.into_iter().map(sealed).collect::<Vec<_>>()
    };
    let logs = join_all((0..6).map(machine)).await;
    assert!(logs.iter().all(|log| *log == logs[0]));
}

#[tokio::test]
async fn the_reason_for_a_refusal_arrives_though_the_device_is_still_sending() {
    let (server, _, _folder) = serve().await;
    let knock = |bytes| DeviceFrame::Knock {
        mailbox: Token([0; 16]),
        device: DeviceId([0; 16]),
        introduction: vec![0; bytes].into(),
    };
    for transport in TRANSPORTS {
        let mut wire = Wire::open_over(&server.address(), transport).await.unwrap();
        for _ in 0..20 {
            wire.send(&knock(100_000)).await.unwrap();
        }
        assert_eq!(refusal(&mut wire).await, Refusal::UnknownCode);
    }
    let mut wire = Wire::open_over(&server.address(), Transport::Quic).await.unwrap();
    wire.send(&knock(9 << 20)).await.unwrap();
    assert_eq!(refusal(&mut wire).await, Refusal::OverLimit("the size of a hello".into()));
}

#[tokio::test]
async fn a_stop_tells_each_device_to_come_back() {
    let (server, link, _folder) = serve().await;
    let account = Account::new("stop", &[]);
    let wires = join_all(TRANSPORTS.map(|transport| account.connect(0, &link, transport, None))).await;
    let refusals = join_all(wires.into_iter().map(async |wire| refusal(&mut wire.unwrap()).await));
    let ((), refusals) = tokio::join!(server.stop(), refusals);
    assert_eq!(refusals, vec![Refusal::Unavailable("it is restarting".into()); 2]);
}

async fn serve() -> (Server, String, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(config(folder.path())).await.unwrap();
    let link = server.signup_link().to_string();
    (server, link, folder)
}
