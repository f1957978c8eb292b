//! The commands that work on the store itself: `backup`, `restore` and `replace-secret`.

use std::{
    fs::{self, File},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use usher_storage::{Endpoint, Secret, Store, back_up_embedded};

use crate::{
    access::Access,
    data_dir::{ADMIN_TOKEN_FILE, DataDir, SECRET_FILE, STORE_DIR, read_credential},
    settings::{Settings, StoreSettings},
};

const FILES_DIR: &str = "store/appendonlydir";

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
    Store::new(&endpoint, settings.durability, &signing).open(&signing).await?;

    let backup = lock_if_empty(destination)?;
    back_up_embedded(&store_dir, &backup.path(STORE_DIR)).await?;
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
    let files = fs::read_dir(backup.join(FILES_DIR)).with_context(not_whole)?;

    let restored = lock_if_empty(data_dir)?;
    fs::create_dir_all(restored.path(FILES_DIR))?;
    for file in files {
        let file = file?;
        let copy = restored.path(FILES_DIR).join(file.file_name());
        fs::copy(file.path(), &copy)?;
        File::open(copy)?.sync_all()?;
    }
    restored.write_credential(ADMIN_TOKEN_FILE, &admin_token)?;
    restored.write_credential(SECRET_FILE, &secret)?;
    println!("Restored to {}.", data_dir.display());
    Ok(())
}

/// If this is interrupted, the server refuses to start until it is run again.
pub async fn replace_secret(settings: &Settings) -> Result<()> {
    let access = Access::open(&settings.store).await?;
    let replace = async {
        let secret = match (&settings.store, access.data_dir()) {
            (StoreSettings::Embedded { secret: None, .. }, Some(data_dir)) => {
                data_dir.generate(SECRET_FILE)?
            }
            _ => access.secret.clone(),
        };
        let secret = Secret::new(&secret);
        let store = Store::new(&access.endpoint, settings.durability, &secret);
        let is_new = store.replace_secret(&secret).await?;
        ensure!(is_new, "the store already has this secret; set USHER_SECRET to the new one first");
        Ok(())
    };
    let outcome = replace.await;
    access.close().await;
    outcome.inspect(|()| {
        println!("The secret is replaced. API keys still work; SQS clients need new keys.")
    })
}
