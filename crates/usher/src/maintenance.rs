//! The commands that work on the store itself: `backup`, `restore`, `repair` and `replace-secret`.

use std::{
    fs,
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;
use usher_storage::{
    Durability, Endpoint, Secret, Store,
    embedded::{Backup, START_AFRESH, back_up_embedded},
};

use crate::{
    access::Access,
    cli::Consent,
    data_dir::{ADMIN_TOKEN_FILE, DataDir, SECRET_FILE, STORE_DIR, read_credential},
    settings::{Settings, StoreSettings},
};

fn lock_if_empty(path: &Path) -> Result<DataDir> {
    let is_empty = fs::read_dir(path).map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_empty, "{} is not empty; name a new folder", path.display());
    DataDir::lock(path)
}

/// A backup is laid out as a data directory.
pub async fn backup(settings: &Settings, destination: &Path) -> Result<()> {
    let StoreSettings::Embedded { data_dir, admin_token, secret, .. } = &settings.store else {
        bail!("this backs up the embedded store; an outside store has tools of its own");
    };
    let store_dir = data_dir.join(STORE_DIR);
    let endpoint = Endpoint::embedded_in(&store_dir)?;
    let given_or_kept = |given: &Option<String>, file| {
        let kept = || {
            read_credential(&data_dir.join(file))
                .context("give this command the server's own settings")
        };
        given.clone().map_or_else(kept, Ok)
    };
    let (secret, admin_token) =
        (given_or_kept(secret, SECRET_FILE)?, given_or_kept(admin_token, ADMIN_TOKEN_FILE)?);
    // A backup with the wrong secret could not be opened.
    let signing = Secret::new(&secret);
    // The running server has already checked its own store.
    let store = Store::new(&endpoint, Durability::Relaxed, &signing);
    store.connect(true).await?;
    store.migrate(&signing).await?;

    let backup = lock_if_empty(destination)?;
    // The folder is left empty, so that another try can use it.
    back_up_embedded(&store_dir, &backup.path(STORE_DIR)).await.inspect_err(|_| backup.clear())?;
    backup.write_credential(ADMIN_TOKEN_FILE, &admin_token)?;
    // Last, since `restore` takes it as the sign of a whole backup.
    backup.write_credential(SECRET_FILE, &secret)?;
    println!(
        "Backed up to {}. It holds the secret and the admin token, so guard it.",
        destination.display()
    );
    Ok(())
}

pub fn restore(settings: &Settings, backup: &Path) -> Result<()> {
    let StoreSettings::Embedded { data_dir, .. } = &settings.store else {
        bail!("this restores the embedded store, so USHER_REDIS_URL must not be set");
    };
    let not_whole = || format!("{} is not a whole backup", backup.display());
    let secret = read_credential(&backup.join(SECRET_FILE)).with_context(not_whole)?;
    let admin_token = read_credential(&backup.join(ADMIN_TOKEN_FILE)).with_context(not_whole)?;
    let files = Backup::open(&backup.join(STORE_DIR)).with_context(not_whole)?;

    let restored = lock_if_empty(data_dir)?;
    files.restore(&restored.path(STORE_DIR))?;
    restored.write_credential(ADMIN_TOKEN_FILE, &admin_token)?;
    restored.write_credential(SECRET_FILE, &secret)?;
    let time =
        files.taken_at().map_or("the time of the backup".to_owned(), |time| time.to_string());
    println!(
        "Restored to {}, as of {time}.\n\
         Keys that were revoked since then work again, and tenants that were deactivated or deleted are \
         back as they were. Revoke and deactivate them again before you let callers in.",
        data_dir.display()
    );
    Ok(())
}

/// It asks first only at a terminal, since the copy makes it safe to undo.
pub async fn repair(settings: &Settings, consent: &Consent) -> Result<()> {
    let StoreSettings::Embedded { data_dir, .. } = &settings.store else {
        bail!("this repairs the embedded store; an outside store has tools of its own");
    };
    let no_store =
        || format!("there is no store in {}; is USHER_DATA_DIR right?", data_dir.display());
    let is_used = [SECRET_FILE, STORE_DIR].iter().any(|name| data_dir.join(name).exists());
    ensure!(is_used, no_store());
    let access = Access::open(&settings.store).await.context("stop the server before a repair")?;
    let embedded = access.embedded.as_ref().with_context(no_store)?;
    let mut copy = None;
    while let Some((damage, repair)) = embedded.store.diagnose().await? {
        let repair =
            repair.with_context(|| format!("{damage}. That cannot be mended. {START_AFRESH}"))?;
        println!("{damage}.\n{}", repair.loss()?);
        if io::stdin().is_terminal() {
            consent.obtain("Keep a copy, and go ahead?")?;
        }
        if copy.is_none() {
            let kept = repair
                .keep_copy()
                .context("cannot copy store/appendonlydir beside itself, so nothing was changed")?;
            println!("The files as they were are in {}.", copy.insert(kept).display());
        }
        repair.apply()?;
    }
    println!(
        "{}",
        if copy.is_some() {
            "The store is mended."
        } else {
            "The store loads; it needs no repair."
        }
    );
    Ok(())
}

/// If this is interrupted, the server refuses to start until it is run again.
pub async fn replace_secret(settings: &Settings) -> Result<()> {
    let access = Access::open(&settings.store).await?;
    let replace = async {
        let secret = Secret::new(&match (settings.store.secret(), access.data_dir()) {
            (None, Some(data_dir)) => data_dir.generate(SECRET_FILE)?,
            _ => access.secret()?,
        });
        let store = Store::new(&access.endpoint, settings.durability, &secret);
        store.connect(access.has_held_data()).await?;
        let is_new = store.replace_secret(&secret).await?;
        ensure!(is_new, "the store already has this secret; set USHER_SECRET to the new one first");
        Ok(())
    };
    access.while_running(&CancellationToken::new(), replace).await?;
    println!("The secret is replaced. API keys still work; SQS clients need new keys.");
    Ok(())
}
